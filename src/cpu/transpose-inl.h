// Turns a square of four by four in registers. Compiled once for each instruction set.
#if defined(KERNELRY_CPU_TRANSPOSE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_CPU_TRANSPOSE_INL_H
#undef KERNELRY_CPU_TRANSPOSE_INL_H
#else
#define KERNELRY_CPU_TRANSPOSE_INL_H
#endif

#include "cpu/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

#if HWY_TARGET != HWY_SCALAR
// Four contiguous columns become four rows.
template <class S>
HWY_INLINE void transpose_four(const S* from, int64_t column_step, float* to, int64_t pitch) {
  const hn::FixedTag<float, 4> d;
  const auto c0 = load_wide(d, from);
  const auto c1 = load_wide(d, from + column_step);
  const auto c2 = load_wide(d, from + 2 * column_step);
  const auto c3 = load_wide(d, from + 3 * column_step);
  const auto low02 = hn::InterleaveLower(d, c0, c2);
  const auto low13 = hn::InterleaveLower(d, c1, c3);
  const auto high02 = hn::InterleaveUpper(d, c0, c2);
  const auto high13 = hn::InterleaveUpper(d, c1, c3);
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + pitch);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * pitch);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * pitch);
}
#endif

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
