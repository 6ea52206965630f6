// Vector loops over one contiguous row, which the norms, softmax and attention share.
#if defined(KERNELRY_NORMALIZE_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_NORMALIZE_ROWS_INL_H
#undef KERNELRY_NORMALIZE_ROWS_INL_H
#else
#define KERNELRY_NORMALIZE_ROWS_INL_H
#endif

#include <limits>

#include "cpu/extremes-inl.h"
#include "map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// Σ term(d, i). Runs are added in float64, so that a long row loses nothing.
template <class T, class Term>
HWY_INLINE double sum_of(int64_t count, const Term& term) {
  constexpr int64_t kRun = 64 * kLanes<T>;
  const hn::ScalableTag<T> d;
  double total = 0;
  int64_t i = 0;
  while (i + 2 * kLanes<T> <= count) {
    auto even = hn::Zero(d);
    auto odd = hn::Zero(d);
    for (const int64_t end = std::min(i + kRun, count); i + 2 * kLanes<T> <= end; i += 2 * kLanes<T>) {
      even = hn::Add(even, term(d, i));
      odd = hn::Add(odd, term(d, i + kLanes<T>));
    }
    total += hn::GetLane(hn::SumOfLanes(d, hn::Add(even, odd)));
  }
  for (; i < count; ++i) total += hn::GetLane(term(hn::CappedTag<T, 1>(), i));
  return total;
}

// Fills a row with -∞ up to whole batches, for the two functions below.
template <class T>
HWY_INLINE int64_t pad_for_softmax(T* row, int64_t count) {
  const int64_t padded = (count + Batch<T>::kSize - 1) / Batch<T>::kSize * Batch<T>::kSize;
  std::fill(row + count, row + padded, -std::numeric_limits<T>::infinity());
  return padded;
}

// It may pass over a NaN, which exponentiate() then keeps.
template <class T>
HWY_INLINE T largest_of(const T* row, int64_t padded) {
  const hn::ScalableTag<T> d;
  Batch<T> largest = Batch<T>::load(row);
  for (int64_t i = Batch<T>::kSize; i < padded; i += Batch<T>::kSize) largest = max(largest, Batch<T>::load(row + i));
  return largest_lane(d, hn::Max(hn::Max(largest.v[0], largest.v[1]), hn::Max(largest.v[2], largest.v[3])));
}

// Replaces each x by exp(x - largest), and returns their sum.
template <class T>
HWY_INLINE T exponentiate(T* row, int64_t padded, T largest) {
  const hn::ScalableTag<T> d;
  Batch<T> sums = 0.0;
  for (int64_t i = 0; i < padded; i += Batch<T>::kSize) {
    const Batch<T> powers = exp_of_negative(Batch<T>::load(row + i) - largest);
    powers.store(row + i);
    sums = sums + powers;
  }
  return hn::GetLane(hn::SumOfLanes(d, hn::Add(hn::Add(sums.v[0], sums.v[1]), hn::Add(sums.v[2], sums.v[3]))));
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
