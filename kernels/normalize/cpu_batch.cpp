// BatchNormalization on the CPU, for an X that lies as Y does: a factor for each channel, and then one pass.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "normalize/cpu_batch.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "map/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kBlockElements = 4096;

template <class T>
class BatchNormKernel final : public CpuKernel {
  enum Input : uint8_t { kX, kScale, kShift, kMean, kVariance };

 public:
  explicit BatchNormKernel(const CpuKernelInfo& info)
      : epsilon_(static_cast<T>(info.attrs["epsilon"].as_real())),
        channels_(info.inputs[kScale].value_or(Layout()).shape.count()) {
    const map::Problem p = map::Problem::from_value(info.derived["problem"]);
    shape_ = p.shape;
    strides_ = p.inputs.at(kScale).strides;
    for (const map::Walk& input : p.inputs) inputs_.emplace_back(input.dtype, dtype_of<T>, info.isa);
    task_elements_ = round_up(std::max(shape_.count() / (4 * info.threads), 2 * kBlockElements), kBlockElements);
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    std::vector<T> tables(4 * channels_);
    const auto table = [&](Input port) {
      T* values = tables.data() + (port - 1) * channels_;
      inputs_[port].widen(inputs[port].data, 0, 1, channels_, values);
      return values;
    };
    T* factors = table(kScale);
    for_vectors<T>(channels_, [=, variances = table(kVariance), epsilon = epsilon_](auto d, int64_t i) HWY_ATTR {
      const auto deviation = hn::Sqrt(hn::Add(hn::LoadU(d, variances + i), hn::Set(d, epsilon)));
      hn::StoreU(hn::Div(hn::LoadU(d, factors + i), deviation), d, factors + i);
    });
    const Channels channels{table(kMean), factors, table(kShift)};
    for_each_range(context, shape_.count(), task_elements_, [&](int64_t first, int64_t end) {
      T* buffer = static_cast<T*>(context.scratch(kBlockElements * sizeof(T)));
      for (; first < end; first += kBlockElements) {
        const int64_t count = std::min(kBlockElements, end - first);
        const T* x = inputs_[kX].read(inputs[kX].data, first, 1, count, buffer);
        T* y = inputs_[kX].same ? static_cast<T*>(outputs[0].data) + first : buffer;
        for_each_run(shape_, strides_, first, count, [&](int64_t channel, int64_t done, int64_t length) HWY_ATTR {
          apply(channels, channel, x + done, length, y + done);
        });
        if (y == buffer) inputs_[kX].narrow(y, count, outputs[0].data, first);
      }
    });
  }

 private:
  struct Channels {
    const T* means;
    const T* factors;
    const T* shifts;
  };

  // To a run within one channel, or across neighbouring ones.
  void apply(Channels all, int64_t channel, const T* x, int64_t count, T* y) const {
    if (strides_.back() != 0) {
      return for_vectors<T>(count, [=](auto d, int64_t i) HWY_ATTR {
        const auto distance = hn::Sub(hn::LoadU(d, x + i), hn::LoadU(d, all.means + channel + i));
        const auto shift = hn::LoadU(d, all.shifts + channel + i);
        hn::StoreU(hn::MulAdd(distance, hn::LoadU(d, all.factors + channel + i), shift), d, y + i);
      });
    }
    const T mean = all.means[channel];
    const T factor = all.factors[channel];
    const T shift = all.shifts[channel];
    for_vectors<T>(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto distance = hn::Sub(hn::LoadU(d, x + i), hn::Set(d, mean));
      hn::StoreU(hn::MulAdd(distance, hn::Set(d, factor), hn::Set(d, shift)), d, y + i);
    });
  }

  T epsilon_;
  int64_t channels_;
  Shape shape_;
  Strides strides_;  // of the channels' numbers
  std::vector<cpu::Converter> inputs_;
  int64_t task_elements_ = 0;
};

std::unique_ptr<CpuKernel> make_batch_norm(const CpuKernelInfo& info) {
  return cpu::make_for_real<BatchNormKernel>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("batch_norm", make_batch_norm)
#endif
