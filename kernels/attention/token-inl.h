// Attention of a single token on the CPU. Keys and values stream from where they lie, in parts of a fixed size, each
// of which serves all its query heads while it is in the cache. The parts are then merged in order.
#if defined(KERNELRY_ATTENTION_TOKEN_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_ATTENTION_TOKEN_INL_H
#undef KERNELRY_ATTENTION_TOKEN_INL_H
#else
#define KERNELRY_ATTENTION_TOKEN_INL_H
#endif

#include <utility>

#include "attention/heads_call-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// Lane i is the sum of the lanes of vectors[i], if there are as many as lanes.
template <size_t kCount, class D>
HWY_INLINE hn::Vec<D> sums_of_each([[maybe_unused]] D d, const hn::Vec<D>* vectors) {
#if HWY_TARGET != HWY_SCALAR
  if constexpr (kCount > 1) {
    const auto low = sums_of_each<kCount / 2>(d, vectors);
    const auto high = sums_of_each<kCount / 2>(d, vectors + kCount / 2);
    return hn::Add(hn::ConcatEven(d, high, low), hn::ConcatOdd(d, high, low));
  }
#endif
  return vectors[0];
}

// The products of `query` with a vector's worth of keys, over a `depth` of whole vectors.
template <class S, size_t... kKey>
HWY_INLINE void dot_keys(const float* query, const S* keys, int64_t step, int64_t depth, float* to,
                         std::index_sequence<kKey...> /*lanes*/) {
  const hn::ScalableTag<float> d;
  hn::Vec<decltype(d)> sums[] = {(void(kKey), hn::Zero(d))...};
  for (int64_t i = 0; i < depth; i += kLanes<float>) {
    const auto factor = hn::LoadU(d, query + i);
    ((sums[kKey] = hn::MulAdd(factor, load_wide(d, keys + i + static_cast<int64_t>(kKey) * step), sums[kKey])), ...);
  }
  hn::StoreU(sums_of_each<sizeof...(kKey)>(d, sums), d, to);
}

// Some vectors of columns of Σ powers[key] · values[key].
template <class D, class S, size_t... kVector>
HWY_INLINE void mix_values(D d, const float* powers, const S* values, int64_t step, int64_t count, float* to,
                           std::index_sequence<kVector...> /*vectors*/) {
  constexpr size_t kSize = hn::MaxLanes(D());
  hn::Vec<D> sums[] = {(void(kVector), hn::Zero(d))...};
  for (int64_t key = 0; key < count; ++key, values += step) {
    const auto power = hn::Set(d, powers[key]);
    ((sums[kVector] = hn::MulAdd(power, load_wide(d, values + kVector * kSize), sums[kVector])), ...);
  }
  (hn::StoreU(sums[kVector], d, to + kVector * kSize), ...);
}

template <class S>
class Token {
  static constexpr int64_t kPart = 64;
  static constexpr int64_t kStep = kLanes<float>;

 public:
  Token(const HeadsCall<S>& call, CpuContext& context) : call_(call), p_(call.p), pitch_(pitch_of(p_.columns + 2)) {
    for (int64_t batch = 0; batch < p_.batch; ++batch) {
      if (is_single(batch)) parts_ = std::max(parts_, ceil_div(call.indices.seen_by(batch, 0).count, kPart));
    }
    // The tasks ask for no scratch, so this stays valid.
    const int64_t heads = p_.batch * p_.heads;
    results_ = static_cast<float*>(context.scratch(heads * (parts_ * pitch_ + p_.depth) * sizeof(float)));
    queries_ = results_ + heads * parts_ * pitch_;
  }

  // For the batch entries that have one query.
  void run(CpuContext& context) const {
    const int64_t heads = p_.batch * p_.heads;
    run_tasks(context, p_.batch, heads * p_.depth, [&](int64_t batch) {
      for (int64_t head = 0; head < p_.heads && is_single(batch); ++head)
        call_.load_query(batch, head, 0, queries_ + (batch * p_.heads + head) * p_.depth);
    });
    run_tasks(context, p_.batch * p_.kv_heads * parts_, heads * parts_ * kPart * p_.depth,
              [&](int64_t i) { attend(i / parts_ / p_.kv_heads, i / parts_ % p_.kv_heads, i % parts_); });
    run_tasks(context, heads, heads * parts_ * pitch_ * 2, [&](int64_t i) { merge(i / p_.heads, i % p_.heads); });
  }

 private:
  bool is_single(int64_t batch) const { return call_.indices[batch].queries == 1; }

  // Whole cache lines, since threads write neighbouring results.
  static int64_t pitch_of(int64_t count) { return round_up(count, 16); }

  // The sums of a part's values, then its largest score and the total of its powers.
  float* result(int64_t batch, int64_t head, int64_t part) const {
    return results_ + ((batch * p_.heads + head) * parts_ + part) * pitch_;
  }

  HWY_NOINLINE void attend(int64_t batch, int64_t kv_head, int64_t part) const {
    const Range seen = call_.indices.seen_by(batch, 0);
    const Range some{seen.first + part * kPart, std::min(kPart, seen.count - part * kPart)};
    if (some.count <= 0 || !is_single(batch)) return;
    std::array<std::vector<S>, 2> spare;
    const Stretch<S> keys = call_.keys(batch, kv_head, some, spare[0]);
    const Stretch<S> values = call_.values(batch, kv_head, some, spare[1]);
    bool fetched = false;
    for (int64_t head = kv_head * p_.group(); head < (kv_head + 1) * p_.group(); ++head) {
      float* sums = result(batch, head, part);
      if (p_.block > 0 && !call_.indices.sees_any(batch, head, {0, 1}, some)) {
        std::fill_n(sums, p_.columns + 2, 0.0F);
        sums[p_.columns] = kLowestScore;
        continue;
      }
      // Keys are read across their rows, which the hardware does not foresee.
      if (!std::exchange(fetched, true)) {
        prefetch(keys.rows, keys.step, some.count, p_.depth);
        prefetch(values.rows, values.step, some.count, p_.columns);
      }
      HWY_ALIGN float scores[kKeyBlock];
      score(queries_ + (batch * p_.heads + head) * p_.depth, keys.rows, keys.step, some.count, scores);
      call_.adjust(batch, head, 0, some, scores);
      const int64_t padded = pad_for_softmax(scores, some.count);
      sums[p_.columns] = std::max(kLowestScore, largest_of(scores, padded));
      sums[p_.columns + 1] = exponentiate(scores, padded, sums[p_.columns]);
      mix(scores, values.rows, values.step, some.count, sums);
    }
  }

  static HWY_INLINE void prefetch(const S* rows, int64_t step, int64_t count, int64_t width) {
    constexpr int64_t kLine = 64 / sizeof(S);
    for (int64_t row = 0; row < count; ++row) {
      for (int64_t i = 0; i < width; i += kLine) __builtin_prefetch(rows + row * step + i, 0, 2);
    }
  }

  HWY_INLINE void score(const float* query, const S* keys, int64_t step, int64_t count, float* scores) const {
    const hn::ScalableTag<float> d;
    const int64_t whole = p_.depth - p_.depth % kStep;
    int64_t key = 0;
    for (; key + kStep <= count; key += kStep)
      dot_keys(query, keys + key * step, step, whole, scores + key, std::make_index_sequence<kStep>());
    for (; key < count; ++key) {
      auto sum = hn::Zero(d);
      for (int64_t i = 0; i < whole; i += kStep)
        sum = hn::MulAdd(hn::LoadU(d, query + i), load_wide(d, keys + key * step + i), sum);
      scores[key] = hn::GetLane(hn::SumOfLanes(d, sum));
    }
    for (int64_t i = whole; i < p_.depth; ++i) {
      for (key = 0; key < count; ++key) scores[key] += query[i] * static_cast<float>(keys[key * step + i]);
    }
    scale_by(scores, static_cast<float>(p_.scale), count);
  }

  HWY_INLINE void mix(const float* powers, const S* values, int64_t step, int64_t count, float* sums) const {
    const hn::ScalableTag<float> d;
    int64_t i = 0;
    for (; i + 8 * kStep <= p_.columns; i += 8 * kStep)
      mix_values(d, powers, values + i, step, count, sums + i, std::make_index_sequence<8>());
    for (; i + 4 * kStep <= p_.columns; i += 4 * kStep)
      mix_values(d, powers, values + i, step, count, sums + i, std::make_index_sequence<4>());
    for_vectors<float>(p_.columns - i, [&](auto tag, int64_t j) HWY_ATTR {
      mix_values(tag, powers, values + i + j, step, count, sums + i + j, std::make_index_sequence<1>());
    });
  }

  HWY_NOINLINE void merge(int64_t batch, int64_t head) const {
    if (!is_single(batch)) return;
    const int64_t parts = ceil_div(call_.indices.seen_by(batch, 0).count, kPart);
    float largest = kLowestScore;
    for (int64_t part = 0; part < parts; ++part) largest = std::max(largest, result(batch, head, part)[p_.columns]);
    float sums[kWidestHead];
    std::fill_n(sums, p_.columns, 0.0F);
    float total = 0;
    for (int64_t part = 0; part < parts; ++part) {
      const float* own = result(batch, head, part);
      const float factor = std::exp(own[p_.columns] - largest);
      total += factor * own[p_.columns + 1];
      for_vectors<float>(p_.columns, [&](auto d, int64_t i) HWY_ATTR {
        hn::StoreU(hn::MulAdd(hn::Set(d, factor), hn::LoadU(d, own + i), hn::LoadU(d, sums + i)), d, sums + i);
      });
    }
    call_.store(batch, head, 0, sums, largest, total);
  }

  const HeadsCall<S>& call_;
  const HeadsProblem& p_;
  int64_t pitch_;
  int64_t parts_ = 1;
  float* results_;
  float* queries_;
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
