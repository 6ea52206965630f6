// LRN on the CPU. A block of all channels at some places is squared into a buffer with channels of zeros on both sides,
// so that each tap of the window is one vector loop, also for channels-last images.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "normalize/cpu_response.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "map/cpu_program.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockElements = 1 << 15;

template <class T>
class ResponseKernel final : public CpuKernel {
 public:
  explicit ResponseKernel(const CpuKernelInfo& info)
      : converter_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        power_(map::compile_activation(info.derived["power"].as_string()).value_or(map::Formula()), dtype_of<T>,
               info.isa),
        channels_(info.derived["channels"].as_int()),
        step_(info.derived["step"].as_int()),
        before_(info.derived["before"].as_int()),
        after_(info.derived["after"].as_int()),
        weight_(static_cast<T>(info.derived["weight"].as_real())),
        bias_(static_cast<T>(info.attrs["bias"].as_real())),
        places_(std::min(step_, round_up(ceil_div(kBlockElements, channels_), 16))),
        blocks_(info.outputs[0].shape.count() / (channels_ * step_) * ceil_div(step_, places_)) {}

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t each = ceil_div(kBlockElements, channels_ * places_);
    for_each_range(context, blocks_, each, [&](int64_t first, int64_t end) {
      const int64_t size = round_up((3 * channels_ + before_ + after_) * places_, 16);
      T* memory = static_cast<T*>(context.scratch(size * sizeof(T) + power_.scratch_bytes()));
      for (int64_t block = first; block < end; ++block)
        compute(inputs[0].data, outputs[0].data, block, memory, memory + size);
    });
  }

 private:
  void compute(const void* x, void* y, int64_t block, T* values, void* scratch) const {
    const int64_t place = block % ceil_div(step_, places_) * places_;
    const int64_t start = block / ceil_div(step_, places_) * channels_ * step_ + place;
    const int64_t length = std::min(places_, step_ - place);
    const int64_t count = channels_ * length;
    const int64_t run = length == step_ ? count : length;
    T* results = values + count;
    T* squares = results + count;
    for (int64_t i = 0; i * run < count; ++i) converter_.widen(x, start + i * step_, 1, run, values + i * run);
    T* middle = std::fill_n(squares, before_ * length, 0);
    std::fill_n(middle + count, after_ * length, 0);
    multiply(values, values, count, middle);
    for_vectors<T>(count, [=, taps = before_ + after_ + 1, weight = weight_, bias = bias_](auto d, int64_t i) HWY_ATTR {
      auto sum = hn::LoadU(d, squares + i);
      for (int64_t tap = 1; tap < taps; ++tap) sum = hn::Add(sum, hn::LoadU(d, squares + i + tap * length));
      hn::StoreU(hn::MulAdd(sum, hn::Set(d, weight), hn::Set(d, bias)), d, results + i);
    });
    power_.apply(results, count, scratch);
    multiply(values, results, count, results);
    for (int64_t i = 0; i * run < count; ++i) converter_.narrow(results + i * run, run, y, start + i * step_);
  }

  static void multiply(const T* a, const T* b, int64_t count, T* to) {
    for_vectors<T>(count, [=](auto d, int64_t i)
                              HWY_ATTR { hn::StoreU(hn::Mul(hn::LoadU(d, a + i), hn::LoadU(d, b + i)), d, to + i); });
  }

  cpu::Converter converter_;
  map::Program power_;  // x to the power -beta
  int64_t channels_;
  int64_t step_;  // between channels
  int64_t before_;
  int64_t after_;
  T weight_;
  T bias_;
  int64_t places_;  // of a block
  int64_t blocks_;
};

std::unique_ptr<CpuKernel> make_response(const CpuKernelInfo& info) { return cpu::make_for_real<ResponseKernel>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("response", make_response)
#endif
