// The loader of a convolution's rows of A: each is one pixel's window, gathered in runs, with zeros for the padding.
#if defined(KERNELRY_GEMM_PATCHES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_PATCHES_INL_H
#undef KERNELRY_GEMM_PATCHES_INL_H
#else
#define KERNELRY_GEMM_PATCHES_INL_H
#endif

#include "core/strided.h"
#include "cpu/convert-inl.h"
#include "gemm/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

class PatchLoader {
 public:
  // A run is a tap's channels, or a channel's taps along the last axis, whichever k has innermost.
  explicit PatchLoader(const gemm::Patches& patches) : patches_(patches), axes_(patches.geometry.axes.size()) {
    const window::Axis& last = patches.geometry.axes.back();
    length_ = patches.channels_inner ? patches.channels : last.taps;
    step_ = patches.channels_inner ? patches.channel_step : last.dilation * last.step;
    Shape runs = joined({patches.channels}, patches.geometry.each(&window::Axis::taps));
    (patches.channels_inner ? runs[0] : runs.back()) = 1;
    Shape at = Shape::filled(runs.rank(), 0);
    do {
      Run& run = runs_.emplace_back(Run{at[0] * patches.channel_step, {}});
      for (size_t i = 0; i < axes_; ++i) {
        run.shift[i] = at[1 + i] * patches.geometry.axes[i].dilation;
        run.offset += run.shift[i] * patches.geometry.axes[i].step;
      }
    } while (step_on(at, runs));
  }

  template <class S>
  void pack(const S* x, int64_t first_row, int64_t rows, int64_t first_k, int64_t depth, Wide<S>* to,
            int64_t pitch) const {
    const Run* first_run = &runs_[first_k / length_];
    const int64_t skipped = first_k % length_;
    for (int64_t row = 0; row < rows; ++row, to += pitch) {
      const Window window = window_of(first_row + row);
      const Run* run = first_run;
      for (int64_t done = 0, from = skipped; done < depth; ++run, from = 0) {
        const int64_t count = std::min(length_ - from, depth - done);
        if (window.inside) {
          widen(x + (window.offset + run->offset + from * step_), step_, count, to + done);
        } else {
          pack_at_edge(x, window, *run, from, count, to + done);
        }
        done += count;
      }
    }
  }

 private:
  using Position = std::array<int64_t, window::kMaxAxes>;

  struct Run {
    int64_t offset;
    Position shift;
  };

  struct Window {
    int64_t offset = 0;
    Position corner{};
    bool inside = true;  // wholly
  };

  HWY_INLINE Window window_of(int64_t pixel) const {
    Window window;
    for (size_t i = axes_; i-- > 0;) {
      const window::Axis& axis = patches_.geometry.axes[i];
      const int64_t corner = pixel % axis.outputs * axis.stride - axis.pad;
      pixel /= axis.outputs;
      window.corner[i] = corner;
      window.offset += corner * axis.step;
      window.inside = window.inside && corner >= 0 && corner + (axis.taps - 1) * axis.dilation < axis.size;
    }
    window.offset += pixel * patches_.image_step;
    return window;
  }

  template <class S>
  void pack_at_edge(const S* x, const Window& window, const Run& run, int64_t from, int64_t count, Wide<S>* to) const {
    const auto has = [&](size_t i, int64_t further) {
      const int64_t position = window.corner[i] + run.shift[i] + further;
      return position >= 0 && position < patches_.geometry.axes[i].size;
    };
    bool any = true;
    for (size_t i = 0; i < (patches_.channels_inner ? axes_ : axes_ - 1); ++i) any = any && has(i, 0);
    const int64_t offset = window.offset + run.offset + from * step_;
    if (any && patches_.channels_inner) return widen(x + offset, step_, count, to);
    std::fill_n(to, count, Wide<S>{0});
    for (int64_t i = 0; any && i < count; ++i) {
      if (has(axes_ - 1, (from + i) * patches_.geometry.axes.back().dilation))
        widen(x + (offset + i * step_), 1, 1, to + i);
    }
  }

  gemm::Patches patches_;
  size_t axes_;
  int64_t length_;
  int64_t step_;
  std::vector<Run> runs_;
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
