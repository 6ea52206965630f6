// The rotary family on the CPU. A token's angles are read once for all its heads.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "rotary/cpu.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/fault.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "rotary/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kTaskElements = 1 << 14;
constexpr int64_t kFloatsInLine = 16;
constexpr int64_t kFloatsAhead = 512;

// Without this, a Xeon takes twice as long over a prompt that is not in its cache.
void fetch_ahead(const float* x, const float* y, int64_t count) {
  for (int64_t i = kFloatsAhead; i < kFloatsAhead + count; i += kFloatsInLine) {
    __builtin_prefetch(x + i);
    __builtin_prefetch(y + i);
  }
}

void turn_halves(const float* x, const float* cos, const float* sin, int64_t pairs, float* y) {
  for_vectors<float>(pairs, [=](auto d, int64_t i) HWY_ATTR {
    const auto a = hn::LoadU(d, x + i);
    const auto b = hn::LoadU(d, x + pairs + i);
    const auto c = hn::LoadU(d, cos + i);
    const auto s = hn::LoadU(d, sin + i);
    hn::StoreU(hn::Sub(hn::Mul(a, c), hn::Mul(b, s)), d, y + i);
    hn::StoreU(hn::Add(hn::Mul(b, c), hn::Mul(a, s)), d, y + pairs + i);
  });
}

// Here `cos` and `sin` have a number for each element, and the sines of the even ones are negated.
void turn_neighbours(const float* x, const float* cos, const float* sin, int64_t count, float* y) {
  int64_t i = 0;
#if HWY_TARGET != HWY_SCALAR
  const hn::ScalableTag<float> d;
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    const auto own = hn::LoadU(d, x + i);
    const auto other = hn::Mul(hn::Reverse2(d, own), hn::LoadU(d, sin + i));
    hn::StoreU(hn::Add(hn::Mul(own, hn::LoadU(d, cos + i)), other), d, y + i);
  }
#endif
  for (; i < count; ++i) y[i] = x[i] * cos[i] + x[i ^ 1] * sin[i];
}

class RotaryKernel final : public CpuKernel {
 public:
  explicit RotaryKernel(const CpuKernelInfo& info)
      : p_(rotary::Problem::from_value(info.derived["problem"])),
        converter_(info.outputs[0].dtype, DType::float32, info.isa),
        cos_(info.derived["ports"]["cos"].as_int()),
        positions_(info.derived["ports"]["positions"].as_int()),
        positioned_(info.inputs[positions_].has_value()),
        task_tokens_(ceil_div(kTaskElements, p_.shape[2] * p_.shape[3])) {}

  bool takes_strided(size_t input) const override { return input == 0; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t tokens = p_.shape[0] * p_.shape[1];
    for_each_range(context, tokens, task_tokens_, [&](int64_t first, int64_t end) {
      auto* memory = static_cast<float*>(context.scratch(4 * p_.shape[3] * sizeof(float)));
      for (int64_t i = first; i < end; ++i)
        turn_token(inputs, outputs[0].data, i / p_.shape[1], i % p_.shape[1], memory);
    });
  }

 private:
  int64_t row_of(std::span<const View> inputs, int64_t plane, int64_t batch, int64_t token) const {
    const int64_t place = plane * p_.shape[0] * p_.shape[1] + batch * p_.batch_step + token;
    if (!positioned_) return place;
    const int64_t given = static_cast<const int64_t*>(inputs[positions_].data)[p_.consecutive ? 0 : place];
    const int64_t further = p_.consecutive ? token : 0;
    if (given < 0 || given >= p_.rows - further) fail("{}", fault_text(p_.fault, given));
    return given + further;
  }

  void read_angles(const void* table, int64_t row, const rotary::Section& section, float* to, float* spare) const {
    const int64_t first = section.first;
    converter_.widen(table, row * p_.pairs + first, 1, section.end - first, (section.step == 1 ? to : spare) + first);
    for (int64_t i = first; section.step != 1 && i < section.end; i += section.step) to[i] = spare[i];
  }

  void turn_token(std::span<const View> inputs, void* output, int64_t batch, int64_t token, float* memory) const {
    const int64_t size = p_.shape[3];
    float* cos = memory + 2 * size;
    float* sin = memory + 3 * size;
    for (int64_t plane = 0; plane < std::ssize(p_.sections); ++plane) {
      const rotary::Section& section = p_.sections[plane];
      if (section.first >= section.end) continue;
      const int64_t row = row_of(inputs, plane, batch, token);
      read_angles(inputs[cos_].data, row, section, cos, memory);
      read_angles(inputs[cos_ + 1].data, row, section, sin, memory);
    }
    if (p_.scale != 1) {
      for (float* angles : {cos, sin}) scale_by(angles, static_cast<float>(p_.scale), p_.pairs);
    }
    for (int64_t i = p_.interleaved ? 2 * p_.pairs : 0; i-- > 0;) {
      cos[i] = cos[i / 2];
      sin[i] = i % 2 == 0 ? -sin[i / 2] : sin[i / 2];
    }
    for (int64_t head = 0; head < p_.shape[2]; ++head) {
      const auto start = [&](const Strides& s) { return batch * s[0] + token * s[1] + head * s[2]; };
      const float* x = converter_.read(inputs[0].data, start(p_.x_strides), p_.x_strides[3], size, memory);
      float* y = converter_.same ? static_cast<float*>(output) + start(p_.y_strides) : memory + size;
      if (converter_.same) fetch_ahead(x, y, size);
      p_.interleaved ? turn_neighbours(x, cos, sin, 2 * p_.pairs, y) : turn_halves(x, cos, sin, p_.pairs, y);
      std::copy(x + 2 * p_.pairs, x + size, y + 2 * p_.pairs);
      if (!converter_.same) converter_.narrow(y, size, output, start(p_.y_strides));
    }
  }

  rotary::Problem p_;
  cpu::Converter converter_;
  size_t cos_;  // its port; sin has the next
  size_t positions_;
  bool positioned_;
  int64_t task_tokens_;
};

std::unique_ptr<CpuKernel> make_rotary(const CpuKernelInfo& info) { return std::make_unique<RotaryKernel>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("rotary", make_rotary)
#endif
