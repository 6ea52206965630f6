// The largest and the smallest lane of a vector of floats. Compiled once for each instruction set.
#if defined(KERNELRY_CPU_EXTREMES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_CPU_EXTREMES_INL_H
#undef KERNELRY_CPU_EXTREMES_INL_H
#else
#define KERNELRY_CPU_EXTREMES_INL_H
#endif

#include <limits>

#include "cpu/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

template <class D>
HWY_INLINE hn::TFromD<D> largest_lane(D d, hn::VFromD<D> lanes) {
  // Highway's portable target would give the lowest finite number for these.
  constexpr auto kNone = -std::numeric_limits<hn::TFromD<D>>::infinity();
  if (HWY_TARGET == HWY_EMU128 && hn::AllTrue(d, hn::Eq(lanes, hn::Set(d, kNone)))) return kNone;
  return hn::GetLane(hn::MaxOfLanes(d, lanes));
}

template <class D>
HWY_INLINE hn::TFromD<D> smallest_lane(D d, hn::VFromD<D> lanes) {
  return -largest_lane(d, hn::Neg(lanes));
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
