// The primitives of formulas on the CPU. float32 has approximations of our own; float64 goes through the C library.
#if defined(KERNELRY_MAP_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_MAP_MATH_INL_H
#undef KERNELRY_MAP_MATH_INL_H
#else
#define KERNELRY_MAP_MATH_INL_H
#endif

#include <cmath>
#include <numbers>

#include "map/batch-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

using Floats = Batch<float>;
using Doubles = Batch<double>;

// Coefficients from the highest power down.
template <class T, class... Rest>
HWY_INLINE Batch<T> polynomial(const Batch<T>& x, Also<T> highest, Rest... rest) {
  Batch<T> sum = highest;
  ((sum = mul_add(sum, x, rest)), ...);
  return sum;
}

HWY_INLINE Doubles each_lane(const Doubles& x, double (*function)(double)) {
  double lanes[Doubles::kSize];
  x.store(lanes);
  for (double& lane : lanes) lane = function(lane);
  return Doubles::load(lanes);
}

// addend + 2^t for t from -127, where the power is 0, to 128, where it is infinite. Relative error under 3e-7.
HWY_INLINE Floats exp2_plus(const Floats& t, const Floats& addend) {
  // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias added.
  constexpr double kRounder = 0x1.8p23 + 127;
  const Floats shifted = t + kRounder;
  const Floats fraction = t - (shifted - kRounder);
  // Minimax for the relative error of 2^f on [-1/2, 1/2], exact at 0.
  const Floats power = polynomial(fraction, 1.32647273e-3, 9.67151299e-3, 5.55073358e-2, 0.240222424, 0.693147004, 1);
  return mul_add(power, as_exponent(shifted), addend);
}

// For x <= 0, as in a softmax. It keeps NaN, and gives 0 long before the slow subnormal numbers.
HWY_INLINE Floats exp_of_negative(const Floats& x) {
  return exp2_plus(where_less(x, -60, -127, x * std::numbers::log2e), 0);
}
HWY_INLINE Doubles exp_of_negative(const Doubles& x) { return each_lane(x, std::exp); }

// Infinite from t = 127.5, so that dividing by it gives 0 whatever the dividend. NaN may come out as a number.
HWY_INLINE Floats one_plus_exp2(const Floats& t) { return exp2_plus(max(min(t, 128), -64), 1); }
HWY_INLINE Doubles one_plus_exp2(const Doubles& t) { return each_lane(t, std::exp2) + 1; }

// Relative error under 5e-7, nearly all of it from rounding. NaN may come out as a number.
HWY_INLINE Floats erf_of_number(const Floats& x) {
  // t·P(t²)/Q(t²) is minimax for the relative error on [0, 3.85], where erf reaches 1 in float32. From there to
  // the clamp it rises past 1 by more than any rounding, so the result far out is exactly 1.
  const Floats t = min(abs(x), 4.25);
  const Floats s = t * t;
  const Floats p =
      polynomial(s, 2.10825715e-6, 2.85676360e-4, 3.67402309e-3, 5.24799936e-2, 0.187899932, 1.12837911) * t;
  const Floats q = polynomial(s, 3.87317596e-5, 1.14552234e-3, 1.47850793e-2, 0.113129877, 0.499854863, 1);
  return with_sign(min(p / q, 1), x);
}
HWY_INLINE Doubles erf_of_number(const Doubles& x) { return each_lane(x, std::erf); }

// Relative error under 5e-7. It is made as erf is: minimax on [0, 9], and past 1 from there to the clamp.
HWY_INLINE Floats tanh(const Floats& x) {
  const Floats t = min(abs(x), 10);
  const Floats s = t * t;
  const Floats p = polynomial(s, 1.34198315e-8, 2.06612694e-5, 3.49899638e-3, 0.133839801, 1) * t;
  const Floats q = polynomial(s, 7.80473329e-7, 3.29103903e-4, 2.58902069e-2, 0.467173010, 1);
  return keeping_nan(x, with_sign(min(p / q, 1), x));
}
HWY_INLINE Doubles tanh(const Doubles& x) { return each_lane(x, std::tanh); }

// The unary ones take a second argument, and ignore it.
template <class T>
struct Primitives {
  using B = Batch<T>;
  static constexpr double kLog2e = std::numbers::log2e;

  static HWY_INLINE B identity(const B& x, const B& /*unused*/) { return x; }
  static HWY_INLINE B add(const B& a, const B& b) { return a + b; }
  static HWY_INLINE B sub(const B& a, const B& b) { return a - b; }
  static HWY_INLINE B mul(const B& a, const B& b) { return a * b; }
  static HWY_INLINE B div(const B& a, const B& b) { return a / b; }
  static HWY_INLINE B abs(const B& x, const B& /*unused*/) { return HWY_NAMESPACE::abs(x); }
  static HWY_INLINE B min(const B& a, const B& b) { return keeping_nan(a, where_less(a, b, a, b)); }
  static HWY_INLINE B max(const B& a, const B& b) { return keeping_nan(a, where_less(b, a, a, b)); }
  static HWY_INLINE B clamp(const B& x, const B& low, const B& high) { return min(max(x, low), high); }
  static HWY_INLINE B sqrt(const B& x, const B& /*unused*/) { return HWY_NAMESPACE::sqrt(x); }
  static HWY_INLINE B relu(const B& x, const B& /*unused*/) { return where_less(x, 0, 0, x); }
  static HWY_INLINE B erf(const B& x, const B& /*unused*/) { return keeping_nan(x, erf_of_number(x)); }
  static HWY_INLINE B tanh(const B& x, const B& /*unused*/) { return HWY_NAMESPACE::tanh(x); }
  static HWY_INLINE B sigmoid(const B& x, const B& /*unused*/) {
    return keeping_nan(x, B(1) / one_plus_exp2(x * -kLog2e));
  }
  static HWY_INLINE B swish(const B& x, const B& alpha) { return x / one_plus_exp2(x * (alpha * -kLog2e)); }

  // Halving is exact, so these round just as 0.5·x·(1 + erf(...)) does when it is spelled out.
  static HWY_INLINE B gelu(const B& x, const B& factor) { return x * mul_add(erf_of_number(x * factor), 0.5, 0.5); }
  static HWY_INLINE B gelu_div(const B& x, const B& divisor) {
    return x * mul_add(erf_of_number(x / divisor), 0.5, 0.5);
  }

  // 0.5·(1 + tanh(u)) is sigmoid(2u), which neither overflows nor cancels.
  static HWY_INLINE B gelu_tanh(const B& x, const B& /*unused*/) {
    constexpr double kLinear = -2 * kLog2e * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return x / one_plus_exp2(x * mul_add(x * x, kLinear * 0.044715, kLinear));
  }
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
