// The spread family on the CPU, a run of a row at a time. Outputs that lie a stride apart are a phase. Each tap adds
// neighbouring pixels to one phase with a vector loop, and at last the phases are interleaved.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "spread/cpu.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "spread/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

template <class T>
class OverlapKernel final : public CpuKernel {
  static constexpr int64_t kRun = 2048;

 public:
  explicit OverlapKernel(const CpuKernelInfo& info)
      : p_(spread::Problem::from_value(info.derived["problem"])),
        converter_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        row_(p_.geometry.axes.back()),
        biased_(info.inputs[1].has_value()),
        phases_(std::min(row_.stride, row_.outputs)),
        turns_(std::min(std::max<int64_t>(kRun / phases_, 16), ceil_div(row_.outputs, phases_))),
        runs_(p_.shape) {
    runs_.back() = ceil_div(row_.outputs, turns_ * phases_);
    for (int64_t t = 0; t < row_.taps; ++t) {
      const int64_t place = t * row_.dilation - row_.pad;
      const int64_t phase = (place % row_.stride + row_.stride) % row_.stride;
      if (phase < phases_) row_taps_.push_back({t, phase, (place - phase) / row_.stride});
    }
    task_runs_ = std::max(ceil_div(1 << 14, turns_ * phases_), runs_.count() / (8 * info.threads));
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t count = runs_.count();
    for_each_piece(context, count, task_runs_, [&](int64_t first, int64_t left) {
      const int64_t size = round_up(turns_ * phases_, 16);
      T* sums =
          static_cast<T*>(context.scratch((2 * size + p_.geometry.each(&window::Axis::taps).count()) * sizeof(T)));
      Work work{inputs[0].data, sums, sums + size, sums + 2 * size};
      work.at = position_at(runs_, first);
      for (; left > 0; --left, step_on(work.at, runs_)) compute(inputs, work, outputs[0].data);
    });
  }

 private:
  // A tap of the last axis adds the pixel i to its phase at the turn i + shift.
  struct RowTap {
    int64_t tap;
    int64_t phase;
    int64_t shift;
  };

  struct Work {
    const void* x;
    T* sums;  // by phase and turn
    T* buffer;
    T* weights;
    Shape at = {};
    int64_t channel = -1;  // of the weights and the bias
    T bias = 0;
  };

  void compute(std::span<const View> inputs, Work& work, void* y) const {
    if (work.channel != work.at[1]) {
      work.channel = work.at[1];
      if (biased_) converter_.widen(inputs[1].data, work.channel, 1, 1, &work.bias);
      if (p_.weights.rank() > 0) {
        converter_.widen(inputs[2].data, work.channel * p_.weights[0], p_.weights[1],
                         p_.geometry.each(&window::Axis::taps).count(), work.weights);
      }
    }
    const hn::ScalableTag<T> d;
    for (int64_t i = 0; i < turns_ * phases_; i += kLanes<T>) hn::StoreU(hn::Set(d, work.bias), d, work.sums + i);
    add_axis(work, 0, work.at[0] * p_.x[0] + work.at[1] * p_.x[1], 0);
    const int64_t first = work.at.back() * turns_ * phases_;
    const int64_t offset = offset_of(work.at, p_.y) + (first - work.at.back()) * p_.y.back();
    converter_.narrow(interleaved(work), std::min(turns_ * phases_, row_.outputs - first), y, offset, p_.y.back());
  }

  // `tap` counts those of the axes before this one.
  void add_axis(Work& work, size_t i, int64_t offset, int64_t tap) const {
    const window::Axis& axis = p_.geometry.axes[i];
    if (i + 1 == p_.geometry.axes.size()) return add_row(work, offset, tap * axis.taps);
    const int64_t place = work.at[2 + i] + axis.pad;
    if (place < 0) return;
    // Without a dilation, every stride-th tap is a term.
    const int64_t skip = axis.dilation == 1 ? axis.stride : 1;
    for (int64_t t = place % skip; t < axis.taps && t * axis.dilation <= place; t += skip) {
      const int64_t behind = place - t * axis.dilation;
      if (behind % axis.stride == 0 && behind / axis.stride < axis.size)
        add_axis(work, i + 1, offset + behind / axis.stride * axis.step, tap * axis.taps + t);
    }
  }

  void add_row(Work& work, int64_t offset, int64_t first_tap) const {
    const int64_t turn = work.at.back() * turns_;
    for (const RowTap& one : row_taps_) {
      const int64_t first = std::max(turn, one.shift);
      const int64_t count = std::min(turn + turns_, row_.size + one.shift) - first;
      if (count <= 0) continue;
      const int64_t start = offset + (first_tap + one.tap) * p_.x[2] + (first - one.shift) * row_.step;
      const T* x = converter_.read(work.x, start, row_.step, count, work.buffer);
      const T weight = p_.weights.rank() > 0 ? work.weights[first_tap + one.tap] : 1;
      T* to = work.sums + one.phase * turns_ + first - turn;
      const auto add = [&](auto d, int64_t i) HWY_ATTR {
        return hn::MulAdd(hn::LoadU(d, x + i), hn::Set(d, weight), hn::LoadU(d, to + i));
      };
      if (count < kLanes<T>) {
        for_vectors<T>(count, [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(add(d, i), d, to + i); });
        continue;
      }
      // The last vector overlaps the one before, so it is read first.
      const hn::ScalableTag<T> d;
      const auto last = add(d, count - kLanes<T>);
      for (int64_t i = 0; i + kLanes<T> < count; i += kLanes<T>) hn::StoreU(add(d, i), d, to + i);
      hn::StoreU(last, d, to + count - kLanes<T>);
    }
  }

  const T* interleaved(const Work& work) const {
    if (phases_ == 1) return work.sums;
    // Only whole vectors: GCC 12 never finishes compiling this for one lane of NEON.
    const hn::ScalableTag<T> d;
    const int64_t whole = phases_ == 2 ? turns_ / kLanes<T> * kLanes<T> : 0;
    for (int64_t i = 0; i < whole; i += kLanes<T>)
      hn::StoreInterleaved2(hn::LoadU(d, work.sums + i), hn::LoadU(d, work.sums + turns_ + i), d, work.buffer + 2 * i);
    for (int64_t phase = 0; phase < phases_; ++phase) {
      for (int64_t i = whole; i < turns_; ++i) work.buffer[i * phases_ + phase] = work.sums[phase * turns_ + i];
    }
    return work.buffer;
  }

  spread::Problem p_;
  cpu::Converter converter_;
  window::Axis row_;
  bool biased_;
  int64_t phases_;
  int64_t turns_;  // outputs of each phase in a run
  Shape runs_;
  std::vector<RowTap> row_taps_;
  int64_t task_runs_;
};

std::unique_ptr<CpuKernel> make_overlap(const CpuKernelInfo& info) { return cpu::make_for_real<OverlapKernel>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("spread", make_overlap)
#endif
