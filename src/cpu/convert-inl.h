// Vector loops, and loads and stores that widen from, and round to, the 16-bit types.
// Compiled once for each instruction set.
#if defined(KERNELRY_CPU_CONVERT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_CPU_CONVERT_INL_H
#undef KERNELRY_CPU_CONVERT_INL_H
#else
#define KERNELRY_CPU_CONVERT_INL_H
#endif

#include <hwy/highway.h>

#include <algorithm>
#include <type_traits>

#include "kernelry/dtype.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

// The type that elements stored as S are computed in.
template <class S>
using Wide = std::conditional_t<std::is_same_v<S, double>, double, float>;

// The build leaves out the instruction sets whose vectors have no fixed size.
template <class T>
inline constexpr int64_t kLanes = hn::MaxLanes(hn::ScalableTag<T>());

// Calls visit(d, i) for whole vectors, and then for single elements.
template <class T, class Visit>
HWY_INLINE void for_vectors(int64_t count, const Visit& visit) {
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) visit(hn::ScalableTag<T>(), i);
  for (; i < count; ++i) visit(hn::CappedTag<T, 1>(), i);
}

template <class T>
HWY_INLINE void add_to(T* sums, const T* more, int64_t count) {
  for_vectors<T>(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), hn::LoadU(d, more + i)), d, sums + i);
  });
}

template <class T>
HWY_INLINE void scale_by(T* values, T factor, int64_t count) {
  for_vectors<T>(count, [&](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Mul(hn::LoadU(d, values + i), hn::Set(d, factor)), d, values + i);
  });
}

// Elsewhere Highway's float16 conversions truncate, and lose infinities and NaN.
inline constexpr bool kHardwareFloat16 = HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2;

// What Float16's own conversions do, on the bits in the low half of each lane.
template <class D>
HWY_INLINE hn::Vec<D> from_half_bits(D d, hn::Vec<hn::RebindToSigned<D>> half) {
  const hn::RebindToSigned<D> di;
  const auto size = hn::And(half, hn::Set(di, 0x7FFF));
  const auto bias = hn::Set(di, (127 - 15) << 23);
  const auto special = hn::IfThenElseZero(hn::Gt(size, hn::Set(di, 0x7BFF)), bias);
  const auto normal = hn::Add(hn::Add(hn::ShiftLeft<13>(size), bias), special);
  const auto subnormal = hn::BitCast(di, hn::Mul(hn::ConvertTo(d, size), hn::Set(d, 0x1p-24F)));
  const auto magnitude = hn::IfThenElse(hn::Lt(size, hn::Set(di, 0x400)), subnormal, normal);
  return hn::BitCast(d, hn::Or(magnitude, hn::ShiftLeft<16>(hn::Xor(half, size))));
}

template <class D>
HWY_INLINE hn::Vec<hn::RebindToSigned<D>> to_half_bits(D d, hn::Vec<D> value) {
  const hn::RebindToSigned<D> di;
  const auto size = hn::BitCast(di, hn::Abs(value));
  const auto kept = hn::ShiftRight<13>(size);
  const auto rounded = hn::Add(hn::Sub(size, hn::Set(di, ((127 - 15) << 23) - 0xFFF)), hn::And(kept, hn::Set(di, 1)));
  const auto normal = hn::Min(hn::ShiftRight<13>(rounded), hn::Set(di, 0x7C00));
  const auto one_half = hn::Set(d, 0.5F);
  const auto subnormal = hn::Sub(hn::BitCast(di, hn::Add(hn::Abs(value), one_half)), hn::BitCast(di, one_half));
  const auto number = hn::IfThenElse(hn::Lt(size, hn::Set(di, (127 - 14) << 23)), subnormal, normal);
  const auto nan = hn::Or(hn::And(kept, hn::Set(di, 0x3FF)), hn::Set(di, 0x7E00));
  const auto sign = hn::And(hn::ShiftRight<16>(hn::BitCast(di, value)), hn::Set(di, 0x8000));
  return hn::Or(hn::IfThenElse(hn::Gt(size, hn::Set(di, 0x7F800000)), nan, number), sign);
}

// `from` may be any address, as a constant's in a file is.
template <class D, class S>
HWY_INLINE hn::Vec<D> load_wide(D d, const S* from) {
  if constexpr (std::is_same_v<S, hn::TFromD<D>>) {
    return hn::LoadU(d, from);
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    const auto halves = hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from));
    return hn::BitCast(d, hn::ShiftLeft<16>(hn::PromoteTo(hn::RebindToUnsigned<D>(), halves)));
  } else if constexpr (kHardwareFloat16) {
    const hn::Rebind<hwy::float16_t, D> half;
    return hn::PromoteTo(
        d, hn::BitCast(half, hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from))));
  } else {
    const auto halves = hn::LoadU(hn::Rebind<uint16_t, D>(), reinterpret_cast<const uint16_t*>(from));
    return from_half_bits(d, hn::PromoteTo(hn::RebindToSigned<D>(), halves));
  }
}

// Rounds to nearest even.
template <class D, class S>
HWY_INLINE void store_narrow(hn::Vec<D> value, D d, S* to) {
  const hn::Rebind<uint16_t, D> d16;
  if constexpr (std::is_same_v<S, hn::TFromD<D>>) {
    hn::StoreU(value, d, to);
  } else if constexpr (std::is_same_v<S, BFloat16>) {
    const hn::RebindToUnsigned<D> du;
    const auto bits = hn::BitCast(du, value);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(du, 1));
    const auto rounded = hn::Add(bits, hn::Add(odd, hn::Set(du, 0x7FFF)));
    const auto quiet = hn::Or(bits, hn::Set(du, 0x400000));
    const auto upper = hn::ShiftRight<16>(hn::IfThenElse(hn::RebindMask(du, hn::IsNaN(value)), quiet, rounded));
    hn::StoreU(hn::DemoteTo(d16, hn::BitCast(hn::RebindToSigned<D>(), upper)), d16, &to->bits);
  } else if constexpr (kHardwareFloat16) {
    hn::StoreU(hn::BitCast(d16, hn::DemoteTo(hn::Rebind<hwy::float16_t, D>(), value)), d16, &to->bits);
  } else {
    hn::StoreU(hn::DemoteTo(d16, to_half_bits(d, value)), d16, &to->bits);
  }
}

// Reads `count` elements that lie `step` apart.
template <class S>
HWY_INLINE void widen(const S* HWY_RESTRICT from, int64_t step, int64_t count, Wide<S>* HWY_RESTRICT to) {
  using T = Wide<S>;
  const hn::ScalableTag<T> d;
  const hn::CappedTag<T, 1> one;
  int64_t i = 0;
  if (step == 1) {
    for (; i + kLanes<T> <= count; i += kLanes<T>) hn::StoreU(load_wide(d, from + i), d, to + i);
    // Short runs, such as a window's row, go in fours, of which the last may overlap the one before.
    const hn::CappedTag<T, 4> four;
    constexpr auto kFour = static_cast<int64_t>(hn::MaxLanes(four));
    for (; count >= kFour && i < count; i += kFour) {
      const int64_t at = std::min(i, count - kFour);
      hn::StoreU(load_wide(four, from + at), four, to + at);
    }
  } else if (step == 0 && count >= kLanes<T>) {
    const auto repeated = hn::Set(d, hn::GetLane(load_wide(one, from)));
    for (; i + kLanes<T> <= count; i += kLanes<T>) hn::StoreU(repeated, d, to + i);
  }
  for (; i < count; ++i) hn::StoreU(load_wide(one, from + i * step), one, to + i);
}

template <class S>
HWY_INLINE void narrow(const Wide<S>* HWY_RESTRICT from, int64_t count, S* HWY_RESTRICT to, int64_t step = 1) {
  using T = Wide<S>;
  const hn::ScalableTag<T> d;
  int64_t i = 0;
  for (; step == 1 && i + kLanes<T> <= count; i += kLanes<T>) store_narrow(hn::LoadU(d, from + i), d, to + i);
  const hn::CappedTag<T, 1> one;
  for (; i < count; ++i) store_narrow(hn::LoadU(one, from + i), one, to + i * step);
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
