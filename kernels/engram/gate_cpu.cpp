// EngramGate on the CPU. A token's value is read once for all its branches.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engram/gate_cpu.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "core/arithmetic.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "normalize/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

class EngramGateKernel final : public CpuKernel {
  enum Input : uint8_t { kKey, kQuery, kValue, kKeyScale, kQueryScale, kConvScale };

 public:
  explicit EngramGateKernel(const CpuKernelInfo& info)
      : converter_(info.outputs[0].dtype, DType::float32, info.isa),
        tokens_(info.outputs[0].shape[0] * info.outputs[0].shape[1]),
        branches_(info.outputs[0].shape[2]),
        width_(info.outputs[0].shape[3]),
        epsilon_(info.attrs["epsilon"].as_real()),
        norms_(info.outputs[1].shape.count() > 0) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    constexpr int64_t kTaskElements = 1 << 15;
    const int64_t each = ceil_div(kTaskElements, branches_ * width_);
    for_each_range(context, tokens_, each, [&](int64_t first, int64_t end) {
      auto* memory = static_cast<float*>(context.scratch((inputs.size() + 1) * width_ * sizeof(float)));
      for (int64_t i = first; i < end; ++i) gate_token(inputs, outputs, i, memory);
    });
  }

 private:
  HWY_NOINLINE double mean_square(const float* x) const {
    const auto term = [=](auto d, int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(d, x + i), hn::LoadU(d, x + i)); };
    return sum_of<float>(width_, term) / static_cast<double>(width_);
  }

  double gate_of(const float* key, const float* key_scale, const float* query, const float* query_scale) const {
    constexpr double kLeastDot = 1e-6;
    const double products = sum_of<float>(width_, [=](auto d, int64_t i) HWY_ATTR {
      return hn::Mul(hn::Mul(hn::LoadU(d, key + i), hn::LoadU(d, key_scale + i)),
                     hn::Mul(hn::LoadU(d, query + i), hn::LoadU(d, query_scale + i)));
    });
    const double dot = products / std::sqrt((mean_square(key) + epsilon_) * (mean_square(query) + epsilon_) *
                                            static_cast<double>(width_));
    const double root = dot == 0 ? 0 : std::copysign(std::sqrt(std::max(std::abs(dot), kLeastDot)), dot);
    return 1 / (1 + std::exp(-root));
  }

  // Of value · factor, times the gains if there are any.
  HWY_NOINLINE void write(const float* value, double factor, const float* gains, void* output, int64_t row,
                          float* spare) const {
    float* y = converter_.same ? static_cast<float*>(output) + row * width_ : spare;
    const auto single = static_cast<float>(factor);
    for_vectors<float>(width_, [=](auto d, int64_t i) HWY_ATTR {
      const auto scaled = hn::Mul(hn::LoadU(d, value + i), hn::Set(d, single));
      hn::StoreU(gains != nullptr ? hn::Mul(scaled, hn::LoadU(d, gains + i)) : scaled, d, y + i);
    });
    if (!converter_.same) converter_.narrow(y, width_, output, row * width_);
  }

  void gate_token(std::span<const View> inputs, std::span<const MutableView> outputs, int64_t token,
                  float* memory) const {
    const auto read = [&](Input port, int64_t row) {
      return converter_.read(inputs[port].data, row * width_, 1, width_, memory + (port + 1) * width_);
    };
    const float* value = read(kValue, token);
    const double square = norms_ ? mean_square(value) : 0;
    for (int64_t branch = 0; branch < branches_; ++branch) {
      const int64_t row = token * branches_ + branch;
      const double gate =
          gate_of(read(kKey, row), read(kKeyScale, branch), read(kQuery, row), read(kQueryScale, branch));
      write(value, gate, nullptr, outputs[0].data, row, memory);
      if (!norms_) continue;
      write(value, gate / std::sqrt(gate * gate * square + epsilon_), read(kConvScale, branch), outputs[1].data, row,
            memory);
    }
  }

  cpu::Converter converter_;
  int64_t tokens_;
  int64_t branches_;
  int64_t width_;
  double epsilon_;
  bool norms_;  // whether the second output is wanted
};

std::unique_ptr<CpuKernel> make_engram_gate(const CpuKernelInfo& info) {
  return std::make_unique<EngramGateKernel>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("engram_gate", make_engram_gate)
#endif
