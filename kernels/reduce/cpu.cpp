// The reduce family on the CPU. Sums are taken in float64, so that long ones lose nothing.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "reduce/problem.h"

namespace kernelry::reduce {
namespace {

constexpr int64_t kRun = 256;
constexpr int64_t kTaskElements = 1 << 14;

template <class T>
class ReduceKernel final : public CpuKernel {
 public:
  explicit ReduceKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"])),
        converter_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        terms_(p_.summed.shape.count()),
        task_outputs_(round_up(ceil_div(kTaskElements, terms_ + 1), p_.across() ? kRun : 1)) {}

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t total = p_.kept.shape.count();
    context.parallel_for(ceil_div(total, task_outputs_), [&](size_t task) {
      int64_t first = static_cast<int64_t>(task) * task_outputs_;
      for (const int64_t end = std::min(first + task_outputs_, total); first < end;) {
        const int64_t row = p_.kept.shape.back();
        const int64_t count = std::min({kRun, end - first, row - first % row});
        std::array<double, kRun> sums{};
        const int64_t offset = offset_at(p_.kept.shape, p_.kept.strides, first);
        if (p_.across()) add_across(inputs[0].data, offset, count, sums.data());
        std::array<T, kRun> results;
        for (int64_t i = 0; i < count; ++i) {
          const double sum = p_.across() ? sums[i] : sum_along(inputs[0].data, offset + i * p_.kept.strides.back());
          results[i] = static_cast<T>(sum * p_.scale);
        }
        converter_.narrow(results.data(), count, outputs[0].data, first);
        first += count;
      }
    });
  }

 private:
  void add_across(const void* x, int64_t start, int64_t count, double* sums) const {
    std::array<T, kRun> buffer;
    for_each_run(p_.summed.shape, p_.summed.strides, 0, terms_, [&](int64_t offset, int64_t /*done*/, int64_t length) {
      for (int64_t j = 0; j < length; ++j) {
        const T* values = converter_.read(x, start + offset + j * p_.summed.strides.back(), 1, count, buffer.data());
        for (int64_t i = 0; i < count; ++i) sums[i] += values[i];
      }
    });
  }

  double sum_along(const void* x, int64_t start) const {
    std::array<T, kRun> buffer;
    std::array<double, 4> sums{};  // several, so that one need not wait for the last
    const int64_t step = p_.summed.strides.back();
    for_each_run(p_.summed.shape, p_.summed.strides, 0, terms_, [&](int64_t offset, int64_t /*done*/, int64_t length) {
      for (int64_t j = 0; j < length; j += kRun) {
        const int64_t count = std::min(kRun, length - j);
        const T* values = converter_.read(x, start + offset + j * step, step, count, buffer.data());
        int64_t i = 0;
        for (; i + 4 <= count; i += 4) {
          for (int lane = 0; lane < 4; ++lane) sums[lane] += values[i + lane];
        }
        for (; i < count; ++i) sums[0] += values[i];
      }
    });
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  Problem p_;
  cpu::Converter converter_;
  int64_t terms_;
  int64_t task_outputs_;
};

const cpu::BuiltinKernel kReduce("reduce", cpu::make_for_real<ReduceKernel>);

}  // namespace
}  // namespace kernelry::reduce
