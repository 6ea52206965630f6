// What one token does to a block of a head's state on the CPU. A block has all the keys' elements for a few of the
// values'.
#if defined(KERNELRY_LINEAR_ATTENTION_STATE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_LINEAR_ATTENTION_STATE_INL_H
#undef KERNELRY_LINEAR_ATTENTION_STATE_INL_H
#else
#define KERNELRY_LINEAR_ATTENTION_STATE_INL_H
#endif

#include "cpu/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// out = Sᵀ·weights, where S is `from`, or with kUpdates decay ∘ from + key·deltaᵀ, which is written to `to`.
struct StatePass {
  int64_t depth;  // a key's size
  int64_t width;
  const float* from;
  int64_t from_pitch;
  const float* weights;
  float* out;
  float* to = nullptr;  // may be `from`
  int64_t to_pitch = 0;
  const float* decay = nullptr;
  const float* key = nullptr;
  const float* delta = nullptr;
};

#define KERNELRY_EACH(count) _Pragma("GCC unroll 4") for (int j = 0; j < (count); ++j)

// For a state that lies as [key][value]: kVectors vectors of columns.
template <bool kUpdates, int kVectors, class D>
HWY_INLINE void pass_columns(D d, const StatePass pass, int64_t column) {
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(D()));
  hn::Vec<D> sums[kVectors];
  hn::Vec<D> deltas[kVectors];
  KERNELRY_EACH(kVectors) {
    sums[j] = hn::Zero(d);
    if constexpr (kUpdates) deltas[j] = hn::LoadU(d, pass.delta + column + j * kStep);
  }
  for (int64_t i = 0; i < pass.depth; ++i) {
    const auto weight = hn::Set(d, pass.weights[i]);
    [[maybe_unused]] const auto decay = kUpdates ? hn::Set(d, pass.decay[i]) : weight;
    [[maybe_unused]] const auto key = kUpdates ? hn::Set(d, pass.key[i]) : weight;
    KERNELRY_EACH(kVectors) {
      auto state = hn::LoadU(d, pass.from + i * pass.from_pitch + column + j * kStep);
      if constexpr (kUpdates) {
        state = hn::MulAdd(key, deltas[j], hn::Mul(decay, state));
        hn::StoreU(state, d, pass.to + i * pass.to_pitch + column + j * kStep);
      }
      sums[j] = hn::MulAdd(weight, state, sums[j]);
    }
  }
  KERNELRY_EACH(kVectors) hn::StoreU(sums[j], d, pass.out + column + j * kStep);
}

// For one that lies as [value][key]: the elements from `first` to `end` of kRows rows, which are added to `out`.
template <bool kUpdates, int kRows, class D>
HWY_INLINE void pass_rows(D d, const StatePass pass, int64_t row, int64_t first, int64_t end, float* out) {
  hn::Vec<D> sums[kRows];
  hn::Vec<D> deltas[kRows];
  KERNELRY_EACH(kRows) {
    sums[j] = hn::Zero(d);
    if constexpr (kUpdates) deltas[j] = hn::Set(d, pass.delta[row + j]);
  }
  for (int64_t i = first; i < end; i += hn::MaxLanes(d)) {
    const auto weight = hn::LoadU(d, pass.weights + i);
    [[maybe_unused]] const auto decay = kUpdates ? hn::LoadU(d, pass.decay + i) : weight;
    [[maybe_unused]] const auto key = kUpdates ? hn::LoadU(d, pass.key + i) : weight;
    KERNELRY_EACH(kRows) {
      auto state = hn::LoadU(d, pass.from + (row + j) * pass.from_pitch + i);
      if constexpr (kUpdates) {
        state = hn::MulAdd(key, deltas[j], hn::Mul(decay, state));
        hn::StoreU(state, d, pass.to + (row + j) * pass.to_pitch + i);
      }
      sums[j] = hn::MulAdd(weight, state, sums[j]);
    }
  }
  KERNELRY_EACH(kRows) out[j] += hn::GetLane(hn::SumOfLanes(d, sums[j]));
}

template <bool kUpdates, int kRows>
HWY_INLINE void pass_whole_rows(const StatePass& pass, int64_t row) {
  const int64_t whole = pass.depth - pass.depth % kLanes<float>;
  float out[kRows] = {};
  pass_rows<kUpdates, kRows>(hn::ScalableTag<float>(), pass, row, 0, whole, out);
  if (whole < pass.depth) pass_rows<kUpdates, kRows>(hn::CappedTag<float, 1>(), pass, row, whole, pass.depth, out);
  KERNELRY_EACH(kRows) pass.out[row + j] = out[j];
}

#undef KERNELRY_EACH

template <bool kUpdates>
HWY_NOINLINE void pass_over(const StatePass& pass, bool transposed) {
  constexpr int64_t kStep = kLanes<float>;
  int64_t i = 0;
  if (transposed) {
    for (; i + 4 <= pass.width; i += 4) pass_whole_rows<kUpdates, 4>(pass, i);
    for (; i < pass.width; ++i) pass_whole_rows<kUpdates, 1>(pass, i);
    return;
  }
  for (; i + 4 * kStep <= pass.width; i += 4 * kStep) pass_columns<kUpdates, 4>(hn::ScalableTag<float>(), pass, i);
  for (; i + kStep <= pass.width; i += kStep) pass_columns<kUpdates, 1>(hn::ScalableTag<float>(), pass, i);
  for (; i < pass.width; ++i) pass_columns<kUpdates, 1>(hn::CappedTag<float, 1>(), pass, i);
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
