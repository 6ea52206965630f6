// The exponential and the logarithm in float32, and what is made of them. Relative errors are under 1e-6.
#if defined(KERNELRY_MAP_EXPONENTIAL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_MAP_EXPONENTIAL_INL_H
#undef KERNELRY_MAP_EXPONENTIAL_INL_H
#else
#define KERNELRY_MAP_EXPONENTIAL_INL_H
#endif

#include <limits>

#include "map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

struct Exponentials {
  using B = Floats;
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  static constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias added.
  static constexpr double kRounder = 0x1.8p23 + 127;

  // Unlike min and max, they keep NaN.
  static HWY_INLINE B at_most(const B& x, const B& high) { return where_less(high, x, high, x); }
  static HWY_INLINE B at_least(const B& x, const B& low) { return where_less(x, low, low, x); }

  // exp(x - n·ln 2) - 1 for the nearest n. The first part of ln 2 is so short that its product is exact.
  static HWY_INLINE B expm1_of_rest(const B& x, const B& n) {
    const B r = mul_add(n, 2.12194440e-4, mul_add(n, -0.693359375, x));
    return mul_add(polynomial(r, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5), r * r, r);
  }

  // The short way gives the same bits, so an element's result does not depend on its neighbours.
  static HWY_INLINE B exp(const B& x) {
    if (!all_less(abs(x), 64)) return exp_of_any(x);
    const B shifted = mul_add(x, std::numbers::log2e, kRounder);
    const B power = as_exponent(shifted);
    return mul_add(expm1_of_rest(x, shifted - kRounder), power, power);
  }

  static HWY_INLINE B exp_of_any(const B& x) {
    const B t = at_least(at_most(x, 89), -104);
    const B shifted = mul_add(t, std::numbers::log2e, kRounder);
    const B n = shifted - kRounder;
    // 2^n comes in two factors, so that the result can be subnormal. A plain 0 spares masks that slow path.
    const B half = mul_add(n, 0.5, kRounder);
    const B first = as_exponent(half);
    const B second = where_less(x, -104, 0, as_exponent(shifted - (half - kRounder)));
    return mul_add(expm1_of_rest(t, n), first, first) * second;
  }

  static HWY_INLINE B expm1(const B& x) {
    const B t = at_least(at_most(x, 89), -20);
    const B shifted = mul_add(t, std::numbers::log2e, kRounder);
    const B half_power = as_exponent(shifted - 1);  // 2^128 would be infinite
    const B y = mul_add(expm1_of_rest(t, shifted - kRounder), half_power, half_power - 0.5) * 2;
    return where_less(abs(x), 0x1p-25, x, y);
  }

  // log(1 + f) for f from √½ - 1 to √2 - 1, as the series of 2·atanh(f / (2 + f)).
  static HWY_INLINE B log_near_one(const B& f) {
    const B q = f / mul_add(f, 0.5, 1);
    return q * polynomial(q * q, 1.0 / 2304, 1.0 / 448, 1.0 / 80, 1.0 / 12, 1);
  }

  // `y` where x is positive and finite, and else the logarithm.
  static HWY_INLINE B with_log_limits(const B& x, const B& y) {
    return where_less(B(0), x, where_less(x, kInfinity, y, x), where_equal(x, 0, -kInfinity, kNan));
  }

  static HWY_INLINE B log(const B& x) {
    const B normal = x * where_less(x, 0x1p-126, 0x1p24, 1);
    const B e = exponent_over(normal, std::numbers::sqrt2 / 2);
    const B rest = log_near_one(without_exponent(normal, e) - 1);
    return with_log_limits(x, mul_add(where_less(x, 0x1p-126, e - 24, e), std::numbers::ln2, rest));
  }

  static HWY_INLINE B log1p(const B& x) {
    const B sum = x + 1;
    const B e = exponent_over(sum, std::numbers::sqrt2 / 2);
    const B rest = log_near_one(where_equal(e, 0, x, without_exponent(sum, e) - 1));
    return with_log_limits(sum, where_equal(e, 0, rest, mul_add(e, std::numbers::ln2, rest)));
  }

  // Both come from half the argument, whose exponential does not overflow before they do.
  static HWY_INLINE B sinh(const B& x) {
    const B h = expm1(at_most(abs(x), 90) * 0.5);
    const B inverse = B(1) / (h + 1);
    return with_sign(mul_add(h, inverse, h) * mul_add(h + inverse, 0.5, 0.5), x);
  }
  static HWY_INLINE B cosh(const B& x) {
    const B h = expm1(at_most(abs(x), 90) * 0.5);
    const B twice_sinh = h + h / (h + 1);
    return mul_add(twice_sinh * 0.5, twice_sinh, 1);
  }

  // log1p(near), or log(2x) where the squares in `near` may overflow.
  static HWY_INLINE B log_of_root_sum(const B& x, const B& near) {
    return log1p(where_less(x, 1e9, near, x)) + where_less(x, 1e9, 0, std::numbers::ln2);
  }
  static HWY_INLINE B asinh(const B& x) {
    const B a = abs(x);
    return with_sign(log_of_root_sum(a, mul_add(a, a / (sqrt(mul_add(a, a, 1)) + 1), a)), x);
  }
  static HWY_INLINE B acosh(const B& x) {
    return where_less(x, 1, kNan, log_of_root_sum(x, (x - 1) + sqrt((x - 1) * (x + 1))));
  }
  static HWY_INLINE B atanh(const B& x) {
    const B a = abs(x);
    return with_sign(log1p((a + a) / (B(1) - a)) * 0.5, x);
  }

  // Above 20 the second term is lost in the sum, and would end up subnormal.
  static HWY_INLINE B softplus(const B& x) { return at_least(x, 0) + log1p(exp_of_any(B(0) - abs(at_most(x, 20)))); }

  // tanh(log(1 + e)) is n / (n + 2) with n = e·(e + 2).
  static HWY_INLINE B mish(const B& x) {
    const B e = exp_of_any(at_most(x, 20));
    const B n = e * (e + 2);
    return x * (n / (n + 2));
  }

  static HWY_INLINE B elu(const B& x, const B& alpha, const B& rate) {
    return where_less(x, 0, alpha * expm1(x * rate), x);
  }
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
