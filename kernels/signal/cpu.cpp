// The signal family on the CPU. A task lays a few signals side by side, transforms them, and lays them apart again.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "signal/cpu.cpp"
#include <hwy/foreach_target.h>

#include "common/wide_tensors.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "signal/fft-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

// Short signals go in larger groups, and very long ones alone.
constexpr int64_t kLeastPoints = 1 << 11;
constexpr int64_t kMostPoints = 1 << 19;
constexpr int64_t kMaxWidth = 128;
// Signals are moved this many points at a time, so that both sides stay in the L1 cache.
constexpr int64_t kRun = 32;

template <class T>
class FourierKernel final : public CpuKernel {
 public:
  explicit FourierKernel(const CpuKernelInfo& info)
      : p_(from_fields<signal::Problem>(info.derived["problem"])), fft_(p_.length), isa_(info.isa) {
    const int64_t wanted = std::min(round_up(ceil_div(kLeastPoints, fft_.points()), kLanes<T>), kMaxWidth);
    width_ = std::clamp<int64_t>(kMostPoints / fft_.points(), 1, wanted);
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    WideTensors<T> wide(context, isa_);
    const T* x = wide.read(inputs[0]);
    const T* window = p_.windowed ? wide.read(inputs[2]) : nullptr;
    T* y = wide.write(outputs[0]);
    const int64_t count = p_.outer * p_.inner;
    for_each_piece(context, count, width_, [&](int64_t first, int64_t width) {
      const int64_t plane = fft_.plane(width);
      auto* memory = static_cast<T*>(context.scratch(4 * plane * sizeof(T)));
      gather(x, first, width, memory, memory + plane);
      if (window != nullptr) weigh(window, width, memory, memory + plane);
      if (p_.mirrored) mirror(width, memory, memory + plane);
      // An inverse is the conjugate of the transform of the conjugate.
      if (p_.inverse) scale_by(memory + plane, T{-1}, p_.length * width);
      T* result = fft_.run(memory, memory + 2 * plane, width);
      finish(width, result, result + plane);
      scatter(result, result + plane, first, width, y);
    });
    wide.finish();
  }

 private:
  // Calls move(offset in the tensor, offset in a plane, points) for all of `points` of each signal.
  template <class Move>
  HWY_INLINE void each_run(int64_t first, int64_t width, int64_t points, const int64_t (&strides)[3],
                           const Move& move) const {
    int64_t starts[kMaxWidth];
    for (int64_t i = 0; i < width; ++i)
      starts[i] = (first + i) / p_.inner * strides[0] + (first + i) % p_.inner * strides[1];
    for (int64_t n = 0; n < points; n += kRun) {
      for (int64_t i = 0; i < width; ++i) move(starts[i] + n * strides[2], n * width + i, std::min(kRun, points - n));
    }
  }

  void gather(const T* x, int64_t first, int64_t width, T* re, T* im) const {
    const int64_t step = p_.x_step;
    each_run(first, width, p_.given, {p_.x_outer, p_.x_inner, step}, [&](int64_t from, int64_t to, int64_t count) {
      if (p_.real) {
        for (; count-- > 0; from += step, to += width) re[to] = x[from];
        return;
      }
      for (; count-- > 0; from += step, to += width) {
        re[to] = x[from];
        im[to] = x[from + 1];
      }
    });
    std::fill(re + p_.given * width, re + fft_.points() * width, T{0});
    std::fill(im + (p_.real ? 0 : p_.given * width), im + fft_.points() * width, T{0});
  }

  void weigh(const T* window, int64_t width, T* re, T* im) const {
    for (int64_t n = 0; n < p_.length; ++n) {
      scale_by(re + n * width, window[n], width);
      if (!p_.real) scale_by(im + n * width, window[n], width);
    }
  }

  // The points that are their own mirror images.
  void make_ends_real(int64_t width, T* im) const {
    std::fill_n(im, width, T{0});
    if (p_.length % 2 == 0) std::fill_n(im + p_.length / 2 * width, width, T{0});
  }

  void mirror(int64_t width, T* re, T* im) const {
    make_ends_real(width, im);
    for (int64_t n = 1; 2 * n < p_.length; ++n) {
      const int64_t to = (p_.length - n) * width;
      for_vectors<T>(width, [&](auto d, int64_t i) HWY_ATTR {
        hn::StoreU(hn::LoadU(d, re + n * width + i), d, re + to + i);
        hn::StoreU(hn::Neg(hn::LoadU(d, im + n * width + i)), d, im + to + i);
      });
    }
  }

  void finish(int64_t width, T* re, T* im) const {
    if (p_.inverse) {
      const T scale = 1 / static_cast<T>(p_.length);
      scale_by(re, scale, p_.kept * width);
      if (!p_.mirrored) scale_by(im, -scale, p_.kept * width);
    }
    if (p_.real) make_ends_real(width, im);
  }

  void scatter(const T* re, const T* im, int64_t first, int64_t width, T* y) const {
    const int64_t step = p_.y_step;
    each_run(first, width, p_.kept, {p_.y_outer, p_.y_inner, step}, [&](int64_t to, int64_t from, int64_t count) {
      if (p_.mirrored) {
        for (; count-- > 0; from += width, to += step) y[to] = re[from];
        return;
      }
      for (; count-- > 0; from += width, to += step) {
        y[to] = re[from];
        y[to + 1] = im[from];
      }
    });
  }

  signal::Problem p_;
  Fft<T> fft_;
  int64_t isa_;
  int64_t width_ = 1;
};

std::unique_ptr<CpuKernel> make_fourier(const CpuKernelInfo& info) { return cpu::make_for_real<FourierKernel>(info); }

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("fourier", make_fourier)
#endif
