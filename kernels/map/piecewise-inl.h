// The primitives that are made of straight pieces, for both types of reals.
#if defined(KERNELRY_MAP_PIECEWISE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_MAP_PIECEWISE_INL_H
#undef KERNELRY_MAP_PIECEWISE_INL_H
#else
#define KERNELRY_MAP_PIECEWISE_INL_H
#endif

#include "map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

template <class T>
struct Piecewise {
  using B = Batch<T>;

  static HWY_INLINE B floor(const B& x) { return rounded_down(x); }
  static HWY_INLINE B ceil(const B& x) { return rounded_up(x); }
  static HWY_INLINE B round(const B& x) { return rounded(x); }
  static HWY_INLINE B sign(const B& x) { return where_less(x, 0, -1, where_less(B(0), x, 1, x)); }
  static HWY_INLINE B softsign(const B& x) { return x / (abs(x) + 1); }
  static HWY_INLINE B leaky_relu(const B& x, const B& slope) { return where_less(x, 0, x * slope, x); }
  static HWY_INLINE B threshold(const B& x, const B& least) { return where_less(least, x, x, 0); }
  static HWY_INLINE B shrink(const B& x, const B& radius, const B& bias) {
    return where_less(x, B(0) - radius, x + bias, where_less(radius, x, x - bias, 0));
  }
  static HWY_INLINE B hard_sigmoid(const B& x, const B& alpha, const B& beta) {
    const B line = x * alpha + beta;
    return where_less(line, 0, 0, where_less(B(1), line, 1, line));
  }
  static HWY_INLINE B hard_swish(const B& x) { return x * hard_sigmoid(x, 1.0 / 6, 0.5); }
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
