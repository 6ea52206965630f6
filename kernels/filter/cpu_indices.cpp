// MaxPool with Indices on the CPU. Of equal elements, and of NaNs, the first in row-major order wins.
#include <cmath>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "filter/problem.h"

namespace kernelry::filter {
namespace {

template <class T>
class IndicesKernel final : public CpuKernel {
  static constexpr int64_t kRun = 256;
  static constexpr int64_t kMostTaps = 1 << 24;  // that float32 can count

 public:
  explicit IndicesKernel(const CpuKernelInfo& info)
      : p_(Problem::from_value(info.derived["problem"]["filter"])),
        rows_(make_rows(info.outputs[0].dtype, Rounding::nearest_even, info.isa)),
        runs_(p_.each(&Axis::outputs)) {
    runs_.back() = ceil_div(runs_.back(), kRun);
    for (Axis& axis : p_.axes) {
      axis.taps = std::max<int64_t>(axis.taps, 1);  // a kept axis is a window of one tap
      taps_.push_back(axis.taps);
    }
    if (taps_.count() > kMostTaps) refuse("with Indices a window has at most {} taps", kMostTaps);
    task_runs_ = ceil_div(ceil_div(1 << 15, std::min(kRun, p_.axes.back().outputs)), taps_.count());
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t count = runs_.count();
    const int64_t length = p_.axes.back().outputs;
    for_each_range(context, count, task_runs_, [&](int64_t first, int64_t end) {
      std::vector<int64_t> starts;  // for each tap, its index for the run's first output
      for (int64_t run = first; run < end; ++run) {
        Shape at = position_at(runs_, run);
        at.back() *= kRun;
        const int64_t offset = run / runs_.back() * length + at.back();
        const int64_t size = std::min(kRun, length - at.back());
        compute(inputs[0].data, at, size, outputs, offset, starts);
      }
    });
  }

 private:
  void compute(const void* x, const Shape& at, int64_t size, std::span<const MutableView> outputs, int64_t offset,
               std::vector<int64_t>& starts) const {
    T best[kRun];
    T winners[kRun];  // the numbers of taps, as reals, so that they go in the same vectors
    T values[kRun];
    std::fill_n(best, size, -HUGE_VAL);
    std::fill_n(winners, size, 0);
    starts.assign(1, 0);
    const Axis& last = p_.axes.back();
    Shape tap = Shape::filled(taps_.rank(), 0);
    do {
      const Reach r = reach_of(at, tap, size);
      if (r.first >= r.end) continue;
      rows_->widen(x, r.offset + r.first * last.stride * last.x, last.stride * last.x, r.end - r.first, values);
      rows_->keep_greater(values, r.end - r.first, std::ssize(starts), best + r.first, winners + r.first);
      starts.push_back(r.index);
    } while (step_on(tap, taps_));
    rows_->narrow(best, size, outputs[0].data, offset);
    int64_t* indices = static_cast<int64_t*>(outputs[1].data) + offset;
    const int64_t step = last.stride * last.index;
    for (int64_t i = 0; i < size; ++i)
      indices[i] = winners[i] == 0 ? -1 : starts[static_cast<size_t>(static_cast<int32_t>(winners[i]))] + i * step;
  }

  // The outputs of a run for which a tap is in the image, and where it is for the run's first.
  struct Reach {
    int64_t first = 0;
    int64_t end = 0;
    int64_t offset = 0;
    int64_t index = 0;
  };

  Reach reach_of(const Shape& at, const Shape& tap, int64_t size) const {
    Reach r{0, size};
    for (size_t i = 0; i < at.rank(); ++i) {
      const Axis& axis = p_.axes[i];
      const int64_t place = at[i] * axis.stride + tap[i] * axis.dilation - axis.pad;
      if (i + 1 < at.rank()) {
        if (place < 0 || place >= axis.size) return {};
      } else {
        if (place < 0) r.first = ceil_div(-place, axis.stride);
        if (place + (size - 1) * axis.stride >= axis.size)
          r.end = ceil_div(std::max<int64_t>(axis.size - place, 0), axis.stride);
      }
      r.offset += place * axis.x;
      r.index += place * axis.index;
    }
    return r;
  }

  Problem p_;
  std::unique_ptr<Rows> rows_;
  Shape runs_;
  Shape taps_;
  int64_t task_runs_;
};

const cpu::BuiltinKernel kIndices("filter.indices", cpu::make_for_real<IndicesKernel>);

}  // namespace
}  // namespace kernelry::filter
