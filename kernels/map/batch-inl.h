// Several vectors that are computed in lock step, so that a long chain of dependent operations keeps the CPU busy.
#if defined(KERNELRY_MAP_BATCH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_MAP_BATCH_INL_H
#undef KERNELRY_MAP_BATCH_INL_H
#else
#define KERNELRY_MAP_BATCH_INL_H
#endif

#include "cpu/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// More would not fit AVX2's sixteen registers.
inline constexpr int kBatchVectors = 4;

#define KERNELRY_EACH_VECTOR _Pragma("GCC unroll 4") for (int i = 0; i < kBatchVectors; ++i)

template <class T>
struct Batch {
  using D = hn::ScalableTag<T>;
  static constexpr int64_t kSize = kBatchVectors * kLanes<T>;

  HWY_INLINE Batch() {}
  HWY_INLINE Batch(double value) { KERNELRY_EACH_VECTOR v[i] = hn::Set(D(), static_cast<T>(value)); }

  static HWY_INLINE Batch load(const T* from) {
    Batch batch;
    KERNELRY_EACH_VECTOR batch.v[i] = hn::LoadU(D(), from + i * kLanes<T>);
    return batch;
  }

  HWY_INLINE void store(T* to) const { KERNELRY_EACH_VECTOR hn::StoreU(v[i], D(), to + i * kLanes<T>); }

  hn::Vec<D> v[kBatchVectors];
};

// Defines a function of batches, given what it does to the vectors `a.v[i]`, `b.v[i]`...
// NOLINTBEGIN(bugprone-macro-parentheses)
#define KERNELRY_BATCHED(signature, expression)    \
  template <class T>                               \
  HWY_INLINE Batch<T> signature {                  \
    [[maybe_unused]] const typename Batch<T>::D d; \
    Batch<T> result;                               \
    KERNELRY_EACH_VECTOR result.v[i] = expression; \
    return result;                                 \
  }
// NOLINTEND(bugprone-macro-parentheses)

// Lets a number stand for a batch.
template <class T>
using Also = const std::type_identity_t<Batch<T>>&;

// clang-format off
KERNELRY_BATCHED(operator+(const Batch<T>& a, Also<T> b), hn::Add(a.v[i], b.v[i]))
KERNELRY_BATCHED(operator-(const Batch<T>& a, Also<T> b), hn::Sub(a.v[i], b.v[i]))
KERNELRY_BATCHED(operator*(const Batch<T>& a, Also<T> b), hn::Mul(a.v[i], b.v[i]))
KERNELRY_BATCHED(operator/(const Batch<T>& a, Also<T> b), hn::Div(a.v[i], b.v[i]))
KERNELRY_BATCHED(mul_add(const Batch<T>& a, Also<T> b, Also<T> c), hn::MulAdd(a.v[i], b.v[i], c.v[i]))
KERNELRY_BATCHED(abs(const Batch<T>& a), hn::Abs(a.v[i]))
KERNELRY_BATCHED(sqrt(const Batch<T>& a), hn::Sqrt(a.v[i]))
// What these two make of NaN differs between instruction sets.
KERNELRY_BATCHED(min(const Batch<T>& a, Also<T> b), hn::Min(a.v[i], b.v[i]))
KERNELRY_BATCHED(max(const Batch<T>& a, Also<T> b), hn::Max(a.v[i], b.v[i]))
// `a` must not be negative.
KERNELRY_BATCHED(with_sign(const Batch<T>& a, Also<T> sign), hn::CopySignToAbs(a.v[i], sign.v[i]))
KERNELRY_BATCHED(where_less(const Batch<T>& a, Also<T> b, Also<T> yes, Also<T> no),
                 hn::IfThenElse(hn::Lt(a.v[i], b.v[i]), yes.v[i], no.v[i]))
KERNELRY_BATCHED(keeping_nan(const Batch<T>& input, Also<T> output),
                 hn::IfThenElse(hn::Eq(input.v[i], input.v[i]), output.v[i], input.v[i]))
// Moves the low bits of float32s into their exponents.
KERNELRY_BATCHED(as_exponent(const Batch<T>& a),
                 hn::BitCast(d, hn::ShiftLeft<23>(hn::BitCast(hn::ScalableTag<int32_t>(), a.v[i]))))
KERNELRY_BATCHED(where_equal(const Batch<T>& a, Also<T> b, Also<T> yes, Also<T> no),
                 hn::IfThenElse(hn::Eq(a.v[i], b.v[i]), yes.v[i], no.v[i]))
KERNELRY_BATCHED(rounded_down(const Batch<T>& a), hn::Floor(a.v[i]))
KERNELRY_BATCHED(rounded_up(const Batch<T>& a), hn::Ceil(a.v[i]))
// Ties go to the even number.
KERNELRY_BATCHED(rounded(const Batch<T>& a), hn::Round(a.v[i]))
// Of positive float32s: the whole number e for which a / 2^e is from `low` up to twice that, and then the quotient.
KERNELRY_BATCHED(exponent_over(const Batch<T>& a, Also<T> low),
                 hn::ConvertTo(d, hn::ShiftRight<23>(hn::Sub(hn::BitCast(hn::ScalableTag<int32_t>(), a.v[i]),
                                                             hn::BitCast(hn::ScalableTag<int32_t>(), low.v[i])))))
KERNELRY_BATCHED(without_exponent(const Batch<T>& a, Also<T> e),
                 hn::BitCast(d, hn::Sub(hn::BitCast(hn::ScalableTag<int32_t>(), a.v[i]),
                                        hn::ShiftLeft<23>(hn::ConvertTo(hn::ScalableTag<int32_t>(), e.v[i])))))
// clang-format on

// False if one of them is NaN.
template <class T>
HWY_INLINE bool all_less(const Batch<T>& a, Also<T> b) {
  auto all = hn::Lt(a.v[0], b.v[0]);
  KERNELRY_EACH_VECTOR all = hn::And(all, hn::Lt(a.v[i], b.v[i]));
  return hn::AllTrue(typename Batch<T>::D(), all);
}

#undef KERNELRY_BATCHED
#undef KERNELRY_EACH_VECTOR

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
