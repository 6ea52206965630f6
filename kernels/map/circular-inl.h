// The circular functions in float32 and their inverses. Relative errors are under 1e-6.
#if defined(KERNELRY_MAP_CIRCULAR_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_MAP_CIRCULAR_INL_H
#undef KERNELRY_MAP_CIRCULAR_INL_H
#else
#define KERNELRY_MAP_CIRCULAR_INL_H
#endif

#include "map/doubles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

struct Circulars : ThroughDoubles {
  static constexpr double kPi = std::numbers::pi;

  struct Point {
    B sine;
    B cosine;
  };
  static constexpr float kMaxAngle = 0x1p28;

  // Whole turns are taken off in float64. The first part of 1 / 2π is so short that its product is exact.
  static HWY_INLINE Point point_at(const B& x) {
    float rests[B::kSize];
    float quarters[B::kSize];
    x.store(rests);
    for (int64_t i = 0; i < B::kSize; i += kLanes<double>) {
      const auto angle = hn::PromoteTo(kWide, hn::LoadU(kNarrow, rests + i));
      const auto rough = hn::Mul(angle, hn::Set(kWide, 0x1.45f306ep-3));
      const auto turn = hn::MulAdd(angle, hn::Set(kWide, -0x1.b1bbead603d8bp-34), hn::Sub(rough, hn::Round(rough)));
      const auto nearest = hn::Round(hn::Mul(turn, hn::Set(kWide, 4)));
      const auto rest = hn::Mul(hn::MulAdd(nearest, hn::Set(kWide, -0.25), turn), hn::Set(kWide, 2 * kPi));
      hn::StoreU(hn::DemoteTo(kNarrow, rest), kNarrow, rests + i);
      hn::StoreU(hn::DemoteTo(kNarrow, nearest), kNarrow, quarters + i);
    }
    const B r = B::load(rests);
    const B s = r * r;
    const B sine = mul_add(polynomial(s, 1.0 / 362880, -1.0 / 5040, 1.0 / 120, -1.0 / 6) * s, r, r);
    const B cosine = polynomial(s, 1.0 / 40320, -1.0 / 720, 1.0 / 24, -0.5, 1);
    // The sine and the cosine of -2 to 2 quarter turns.
    const B q = B::load(quarters);
    const B up = q * (B(2) - abs(q));
    const B across = B(1) - abs(q);
    return {where_equal(x, 0, x, mul_add(sine, across, cosine * up)), cosine * across - sine * up};
  }

  static HWY_INLINE B sin(const B& x) {
    return mended(point_at(x).sine, abs(x), kMaxAngle, x, x, [](double a, double) { return std::sin(a); });
  }
  static HWY_INLINE B cos(const B& x) {
    return mended(point_at(x).cosine, abs(x), kMaxAngle, x, x, [](double a, double) { return std::cos(a); });
  }
  static HWY_INLINE B tan(const B& x) {
    const Point point = point_at(x);
    return mended(point.sine / point.cosine, abs(x), kMaxAngle, x, x, [](double a, double) { return std::tan(a); });
  }

  // atan(y / x) where neither is negative: the series, after a turn by the nearest multiple of π/4.
  static HWY_INLINE B angle_of(const B& y, const B& x) {
    const B low = x * (std::numbers::sqrt2 - 1);
    const B high = x * (std::numbers::sqrt2 + 1);
    const B t = where_less(y, low, y, where_less(y, high, y - x, B(0) - x)) /
                where_less(y, low, x, where_less(y, high, y + x, y));
    const B series = polynomial(t * t, -1.0 / 15, 1.0 / 13, -1.0 / 11, 1.0 / 9, -1.0 / 7, 1.0 / 5, -1.0 / 3, 1);
    return mul_add(series, t, where_less(y, low, 0, where_less(y, high, kPi / 4, kPi / 2)));
  }
  static HWY_INLINE B other_leg(const B& x) { return sqrt((B(1) - x) * (x + 1)); }

  static HWY_INLINE B atan(const B& x) { return with_sign(angle_of(abs(x), 1), x); }
  static HWY_INLINE B asin(const B& x) { return with_sign(angle_of(abs(x), other_leg(x)), x); }
  static HWY_INLINE B acos(const B& x) {
    const B angle = angle_of(other_leg(x), abs(x));
    return where_less(x, 0, B(kPi) - angle, angle);
  }
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
