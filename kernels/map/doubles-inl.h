// Remainders and powers in float32, which are computed in vectors of float64 so that exact results come out exact.
#if defined(KERNELRY_MAP_DOUBLES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_MAP_DOUBLES_INL_H
#undef KERNELRY_MAP_DOUBLES_INL_H
#else
#define KERNELRY_MAP_DOUBLES_INL_H
#endif

#include "map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

struct ThroughDoubles {
  using B = Floats;
  static constexpr hn::ScalableTag<double> kWide{};
  static constexpr hn::Rebind<float, hn::ScalableTag<double>> kNarrow{};

  // The C library's results replace those whose `size` is not below the limit.
  static HWY_NOINLINE void mend(float* y, const float* size, float limit, const float* a, const float* b,
                                double (*function)(double, double)) {
    for (int64_t i = 0; i < B::kSize; ++i) {
      if (!(size[i] < limit)) y[i] = static_cast<float>(function(a[i], b[i]));
    }
  }
  static HWY_INLINE B mended(const B& y, const B& size, float limit, const B& a, const B& b,
                             double (*function)(double, double)) {
    if (HWY_LIKELY(all_less(size, limit))) return y;
    float lanes[4][B::kSize];
    y.store(lanes[0]);
    size.store(lanes[1]);
    a.store(lanes[2]);
    b.store(lanes[3]);
    mend(lanes[0], lanes[1], limit, lanes[2], lanes[3], function);
    return B::load(lanes[0]);
  }

  // Exact: in float64 a quotient below 2^27 has the right whole part, and its product is not rounded.
  static HWY_INLINE B fmod(const B& a, const B& b) {
    float rests[B::kSize];
    float divisors[B::kSize];
    abs(a).store(rests);
    abs(b).store(divisors);
    for (int64_t i = 0; i < B::kSize; i += kLanes<double>) {
      const auto x = hn::PromoteTo(kWide, hn::LoadU(kNarrow, rests + i));
      const auto y = hn::PromoteTo(kWide, hn::LoadU(kNarrow, divisors + i));
      hn::StoreU(hn::DemoteTo(kNarrow, hn::NegMulAdd(hn::Floor(hn::Div(x, y)), y, x)), kNarrow, rests + i);
    }
    const B size = mul_add(b, 0, abs(a / b));  // NaN for an infinite divisor
    return mended(with_sign(B::load(rests), a), size, 0x1p27, a, b, [](double x, double y) { return std::fmod(x, y); });
  }

  // With the divisor's sign.
  static HWY_INLINE B mod(const B& a, const B& b) {
    const B rest = fmod(a, b);
    return with_sign(abs(where_less(rest * with_sign(B(1), b), 0, rest + b, rest)), b);
  }

  // exp(y · log(m · 2^e)) within 1e-10, for m from √½ to √2 and a result that is normal in float64.
  static HWY_INLINE Doubles power_of(const Doubles& m, const Doubles& e, const Doubles& y) {
    const Doubles q = (m - 1) / (m + 1);
    const Doubles s = q * q;
    const Doubles series = polynomial(s, 1.0 / 15, 1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5, 1.0 / 3, 1);
    const Doubles t = min(max(mul_add(q * series, 2 * std::numbers::log2e, e) * y, -160), 160);
    // Adding this rounds to an integer, and leaves it in the low bits with the exponent's bias added.
    constexpr double kRounder = 0x1.8p52 + 1023;
    const Doubles shifted = t + kRounder;
    const Doubles r = (t - (shifted - kRounder)) * std::numbers::ln2;
    const Doubles power =
        polynomial(r, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040, 1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1, 1);
    Doubles scale;
#pragma GCC unroll 4
    for (int i = 0; i < kBatchVectors; ++i)
      scale.v[i] = hn::BitCast(kWide, hn::ShiftLeft<52>(hn::BitCast(hn::ScalableTag<uint64_t>(), shifted.v[i])));
    return power * scale;
  }

  static HWY_INLINE Doubles widened(const float* lanes) {
    Doubles wide;
#pragma GCC unroll 4
    for (int i = 0; i < kBatchVectors; ++i)
      wide.v[i] = hn::PromoteTo(kWide, hn::LoadU(kNarrow, lanes + i * kLanes<double>));
    return wide;
  }

  static HWY_INLINE B any_power(const B& x, const B& y) {
    const B e = exponent_over(abs(x), std::numbers::sqrt2 / 2);
    float lanes[3][B::kSize];
    without_exponent(abs(x), e).store(lanes[0]);
    e.store(lanes[1]);
    y.store(lanes[2]);
    for (int64_t at = 0; at < B::kSize; at += Doubles::kSize) {
      const Doubles power = power_of(widened(lanes[0] + at), widened(lanes[1] + at), widened(lanes[2] + at));
#pragma GCC unroll 4
      for (int i = 0; i < kBatchVectors; ++i)
        hn::StoreU(hn::DemoteTo(kNarrow, power.v[i]), kNarrow, lanes[0] + at + i * kLanes<double>);
    }
    const B size = where_equal(x, 0, 0, B::load(lanes[0]));
    const B signed_size = where_equal(rounded(y * 0.5) * 2, y, size, with_sign(size, x));
    // Not 0 for a negative base with a fraction, a subnormal base, a pole, and whatever is not finite. Without
    // vectors, Highway turns an overflow into the largest float32.
    const B tiny = where_equal(x, 0, where_less(B(0), y, 0, 1), where_less(abs(x), 0x1p-126, 1, 0));
    const B special = mul_add(x, 0, mul_add(y, 0, where_less(size, 0x1p127, tiny, 1))) +
                      where_equal(rounded(y), y, 0, where_less(with_sign(B(1), x), 0, 1, 0));
    return mended(signed_size, special, 0.5, x, y, [](double a, double b) { return std::pow(a, b); });
  }

  // Unlike a square root, the power 1/2 of -0 and of -∞ is positive.
  static HWY_INLINE B half_power(const B& x) { return sqrt(where_less(x, -0x1.fffffep127, abs(x), x + 0)); }

  // The usual exponents have short ways, which an element takes whatever its neighbours are.
  static HWY_INLINE B pow(const B& x, const B& y) {
    if (all_less(abs(y - 2), 0x1p-30)) return x * x;
    if (all_less(abs(y - 3), 0x1p-30)) return x * x * x;
    if (all_less(abs(y - 0.5), 0x1p-30)) return half_power(x);
    return where_equal(y, 2, x * x, where_equal(y, 3, x * x * x, where_equal(y, 0.5, half_power(x), any_power(x, y))));
  }
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
