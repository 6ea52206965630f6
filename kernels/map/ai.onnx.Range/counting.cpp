// Range of integers on the CPU, which needs one addition for each vector and no pass through a buffer.
#include "copy/runs.h"
#include "core/types.h"
#include "cpu/kernel_registry.h"

namespace kernelry::map {
namespace {

class CountingKernel final : public CpuKernel {
 public:
  explicit CountingKernel(const CpuKernelInfo& info)
      : start_(info.derived["first"].as_int()), delta_(info.derived["step"].as_int()) {}

  void execute(std::span<const View> /*inputs*/, std::span<const MutableView> outputs,
               CpuContext& context) const override {
    for_each_piece(context, outputs[0].shape.count(), copy::kTaskElements, [&](int64_t first, int64_t count) {
      visit_bits(outputs[0].dtype,
                 [&]<class T>(T) { fill(static_cast<T*>(outputs[0].data) + first, count, start_ + first * delta_); });
    });
  }

 private:
  // Compilers make vectors of the loop of a fixed length.
  template <class T>
  void fill(T* to, int64_t count, uint64_t value) const {
    constexpr int64_t kRun = 8;
    std::array<T, kRun> steps;
    for (int64_t i = 0; i < kRun; ++i) steps[i] = static_cast<T>(i * delta_);
    const uint64_t leap = kRun * delta_;
    for (; count >= kRun; count -= kRun, to += kRun, value += leap) {
      for (int64_t i = 0; i < kRun; ++i) to[i] = static_cast<T>(value) + steps[i];
    }
    for (int64_t i = 0; i < count; ++i) to[i] = static_cast<T>(value) + steps[i];
  }

  // Unsigned, since the steps beyond the last may wrap.
  uint64_t start_;
  uint64_t delta_;
};

const cpu::BuiltinKernel kCounting("counting",
                                   [](const CpuKernelInfo& info) { return std::make_unique<CountingKernel>(info); });

}  // namespace
}  // namespace kernelry::map
