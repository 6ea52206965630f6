// The window family on the CPU. It works on runs of outputs that lie side by side: a pixel's channels where they do,
// and else a part of a row. Each tap is one vector loop over the run.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "window/cpu.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "map/cpu_program.h"
#include "window/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

template <class T>
class WindowKernel final : public CpuKernel {
  static constexpr int64_t kRun = 512;

 public:
  explicit WindowKernel(const CpuKernelInfo& info)
      : p_(window::Problem::from_value(info.derived["problem"]["window"])),
        converter_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        along_(p_.y[1] == 1 && p_.shape[1] > 1 ? 1 : p_.shape.rank() - 1),
        taps_(p_.geometry.each(&window::Axis::taps)),
        runs_(p_.shape) {
    if (p_.activation) activation_.emplace(*p_.activation, dtype_of<T>, info.isa);
    runs_[along_] = ceil_div(p_.shape[along_], kRun);
    task_runs_ =
        std::max(ceil_div(32768, std::min(p_.shape[along_], kRun) * taps_.count()), runs_.count() / (4 * info.threads));
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t count = runs_.count();
    for_each_piece(context, count, task_runs_, [&](int64_t first, int64_t left) {
      void* scratch = context.scratch(activation_ ? activation_->scratch_bytes() : 0);
      Shape run = position_at(runs_, first);
      for (; left > 0; --left, step_on(run, runs_)) {
        Shape at = run;
        at[along_] *= kRun;
        compute(inputs, outputs[0].data, at, std::min(kRun, p_.shape[along_] - at[along_]), scratch);
      }
    });
  }

 private:
  void compute(std::span<const View> inputs, void* y, const Shape& at, int64_t count, void* scratch) const {
    alignas(64) T sums[kRun];
    alignas(64) T buffer[kRun];
    for_vectors<T>(count, [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(hn::Zero(d), d, sums + i); });
    Shape tap = Shape::filled(taps_.rank(), 0);
    do {
      add_tap(inputs, at, tap, count, sums);
    } while (step_on(tap, taps_));
    for (const auto& [port, strides] : {std::pair(2, &p_.bias), {3, &p_.residual}}) {
      if (!*strides) continue;
      const T* more = converter_.read(inputs[port].data, offset_of(at, **strides), (**strides)[along_], count, buffer);
      add_to(sums, more, count);
    }
    if (activation_) activation_->apply(sums, count, scratch);
    converter_.narrow(sums, count, y, offset_of(at, p_.y), p_.y[along_]);
  }

  HWY_INLINE void add_tap(std::span<const View> inputs, const Shape& at, const Shape& tap, int64_t end, T* sums) const {
    int64_t first = 0;
    int64_t step = p_.x[1];
    int64_t offset = at[0] * p_.x[0] + at[1] * p_.x[1];
    int64_t weight = at[1] * p_.weights[1];
    for (size_t i = 0; i < tap.rank(); ++i) {
      const window::Axis& axis = p_.geometry.axes[i];
      const int64_t position = at[2 + i] * axis.stride + tap[i] * axis.dilation - axis.pad;
      offset += position * axis.step;
      weight += tap[i] * p_.weights[2 + i];
      if (2 + i == along_) {
        step = axis.stride * axis.step;
        first = ceil_div(std::max<int64_t>(-position, 0), axis.stride);
        end = std::min(end, ceil_div(std::max<int64_t>(axis.size - position, 0), axis.stride));
      } else if (position < 0 || position >= axis.size) {
        return;
      }
    }
    if (first >= end) return;
    alignas(64) T buffers[2][kRun];
    const T* x = converter_.read(inputs[0].data, offset + first * step, step, end - first, buffers[0]);
    T* to = sums + first;
    const T* w = converter_.read(inputs[1].data, weight, along_ == 1 ? p_.weights[1] : 0, end - first, buffers[1]);
    for_vectors<T>(end - first, [&](auto d, int64_t i) HWY_ATTR {
      hn::StoreU(hn::MulAdd(hn::LoadU(d, x + i), hn::LoadU(d, w + i), hn::LoadU(d, to + i)), d, to + i);
    });
  }

  window::Problem p_;
  cpu::Converter converter_;
  std::optional<map::Program> activation_;
  size_t along_;
  Shape taps_;
  Shape runs_;
  int64_t task_runs_;
};

std::unique_ptr<CpuKernel> make_window(const CpuKernelInfo& info) { return cpu::make_for_real<WindowKernel>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("window", make_window)
#endif
