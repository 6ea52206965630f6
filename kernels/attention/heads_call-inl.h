// One call of a HeadsProblem on the CPU: its tensors, its cache, and the steps that do not depend on the kernel.
#if defined(KERNELRY_ATTENTION_HEADS_CALL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_ATTENTION_HEADS_CALL_INL_H
#undef KERNELRY_ATTENTION_HEADS_CALL_INL_H
#else
#define KERNELRY_ATTENTION_HEADS_CALL_INL_H
#endif

#include <array>

#include "attention/indices.h"
#include "core/arithmetic.h"
#include "kernelry/cpu_kernel.h"
#include "normalize/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

using attention::HeadsProblem;
using attention::Home;
using attention::kWidestHead;
using attention::Rows;
using gemm::Range;

// The most scores of one query that are at hand at once.
inline constexpr int64_t kKeyBlock = 256;
// Finite, so that keys that are masked by -∞ have the power 0 even when they come first.
inline constexpr float kLowestScore = std::numeric_limits<float>::lowest();

// Inline if all the tasks together touch too few elements to be worth the threads' waking.
template <class Task>
void run_tasks(CpuContext& context, int64_t count, int64_t elements, const Task& task) {
  constexpr int64_t kFewElements = 1 << 16;
  if (elements > kFewElements) return context.parallel_for(count, [&](size_t i) { task(static_cast<int64_t>(i)); });
  for (int64_t i = 0; i < count; ++i) task(i);
}

// Some keys or values.
template <class S>
struct Stretch {
  const S* rows;
  int64_t step;
};

template <class S>
class HeadsCall {
 public:
  HeadsCall(const HeadsProblem& problem, std::span<const View> inputs, std::span<const MutableView> outputs)
      : p(problem), indices(problem, inputs), inputs_(inputs), y_(static_cast<S*>(outputs[0].data)) {
    for (size_t i = 0; i < 2; ++i) {
      if (i == 1 && p.latent) {
        sources_[1] = sources_[0];
      } else if (p.cached) {
        const int64_t width = i == 0 ? p.depth : p.columns;
        const bool wanted = i + 1 < outputs.size() && outputs[i + 1].shape.rank() == 4;
        if (!wanted) own_cache_[i].resize(p.cache_shape(width).count());
        cache_[i] = wanted ? static_cast<S*>(outputs[i + 1].data) : own_cache_[i].data();
        sources_[i] = {cache_[i], p.cache(width)};
      } else {
        sources_[i] = {data(i == 0 ? p.k : p.v), i == 0 ? p.k : p.v};
      }
    }
  }

  void fill_cache(CpuContext& context) const {
    const int64_t rows = p.starts ? p.tokens : p.batch * (p.in_place ? p.fresh : p.capacity);
    run_tasks(context, 2 * p.batch * p.kv_heads, p.kv_heads * rows * (p.depth + p.columns), [&](int64_t i) {
      if (i % 2 == 0 || !p.latent) fill_head(i / 2 / p.kv_heads, i / 2 % p.kv_heads, i % 2 == 0);
    });
  }

  // Where they lie, or gathered in `spare` if they are scattered.
  Stretch<S> keys(int64_t batch, int64_t kv_head, Range some, std::vector<S>& spare) const {
    return stretch(sources_[0], p.depth, {batch, kv_head, some.first}, some.count, spare);
  }
  Stretch<S> values(int64_t batch, int64_t kv_head, Range some, std::vector<S>& spare) const {
    return stretch(sources_[1], p.columns, {batch, kv_head, some.first}, some.count, spare);
  }

  void load_query(int64_t batch, int64_t head, int64_t query, float* to) const {
    load_fresh({p.q, p.q_bias, p.q_norm, p.q_epsilon, p.pairs, p.depth}, {batch, head, query}, to);
    if (std::is_same_v<S, float> || (p.pairs == 0 && !p.q_bias)) return;
    // Rounded as the keys are on their way into the cache.
    round_row(to, p.depth);
  }

  // The scores have room for whole batches.
  HWY_NOINLINE void cap(float* scores, int64_t count) const {
    const int64_t padded = pad_for_softmax(scores, count);
    for (int64_t i = 0; i < padded; i += Floats::kSize)
      (tanh(Floats::load(scores + i) * (1 / p.softcap)) * p.softcap).store(scores + i);
  }

  // Applies the cap and the masks to the scaled scores of a block of keys.
  HWY_NOINLINE void adjust(int64_t batch, int64_t head, int64_t query, Range some, float* scores) const {
    if (p.softcap > 0) cap(scores, some.count);
    const int64_t start = p.mask.at(batch, head, query) + some.first * p.mask.column;
    if (p.mask && inputs_[p.mask.port].dtype == DType::boolean) {
      const uint8_t* seen = data<uint8_t>(p.mask) + start;
      for (int64_t i = 0; i < some.count; ++i) scores[i] = seen[i * p.mask.column] != 0 ? scores[i] : -INFINITY;
    } else if (p.mask) {
      float row[kKeyBlock];
      read(data(p.mask) + start, p.mask.column, some.count, row);
      add_to(scores, row, some.count);
    }
    if (p.padding) add_padding(data<int32_t>(p.padding) + p.padding.at(batch, head, query), some, scores);
    if (p.paged() || p.block > 0) indices.hide(batch, head, query, some, scores);
  }

  bool adjusts() const { return p.softcap > 0 || p.mask || p.padding || p.paged() || p.block > 0; }

  // `sums` and `total` are of the powers of the scores less `largest`. A query that saw no key gives zeros.
  HWY_NOINLINE void store(int64_t batch, int64_t head, int64_t query, float* sums, float largest, float total) const {
    if (p.sinks || p.smooth) total += std::exp((p.sinks ? static_cast<float>(data(p.sinks)[head]) : 0) - largest);
    if (total == 0) std::fill_n(sums, p.columns, 0.0F);
    if (total != 0) scale_by(sums, 1 / total, p.columns);
    write(sums, p.columns, y_ + p.y.at(batch, head, indices[batch].first + query));
  }

  const HeadsProblem& p;
  const attention::Indices indices;

 private:
  struct Place {
    int64_t batch;
    int64_t head;
    int64_t row;
  };

  struct Source {
    const S* data;
    Rows rows;
  };

  // The new rows of q, k or v, and what happens to them first.
  struct Fresh {
    Rows x, bias, norm;
    double epsilon;
    int64_t pairs, width;
  };

  static void round_row(float* row, int64_t width) {
    S rounded[kWidestHead];
    write(row, width, rounded);
    read(rounded, 1, width, row);
  }

  static HWY_NOINLINE void read(const S* from, int64_t step, int64_t count, float* to) { widen(from, step, count, to); }
  static HWY_NOINLINE void write(const float* from, int64_t count, S* to) { narrow(from, count, to); }

  template <class T = S>
  const T* data(const Rows& rows) const {
    return static_cast<const T*>(inputs_[rows.port].data);
  }

  HWY_NOINLINE Stretch<S> stretch(const Source& from, int64_t width, Place at, int64_t count,
                                  std::vector<S>& spare) const {
    const Home first = indices.home_of(at.batch, at.row);
    if (!p.pages || (first && first.row + count <= p.page_rows))
      return {from.data + from.rows.at(first.page, at.head, first.row), from.rows.row};
    spare.resize(count * width);
    for (int64_t i = 0; i < count; ++i) {
      const Home home = indices.home_of(at.batch, at.row + i);
      if (home) std::copy_n(from.data + from.rows.at(home.page, at.head, home.row), width, &spare[i * width]);
      if (!home) std::fill_n(&spare[i * width], width, S{});
    }
    return {spare.data(), width};
  }

  void add_padding(const int32_t* padding, Range some, float* scores) const {
    const auto filter = static_cast<float>(p.filter);
    if (p.counts) {
      const int64_t first = std::clamp<int64_t>(p.front > 0 ? padding[p.front] - some.first : 0, 0, some.count);
      for (int64_t i = 0; i < first; ++i) scores[i] += filter;
      for (int64_t i = std::max(*padding - some.first, first); i < some.count; ++i) scores[i] += filter;
      return;
    }
    for_vectors<float>(some.count, [&](auto d, int64_t i) HWY_ATTR {
      const hn::RebindToSigned<decltype(d)> whole;
      const auto counted = hn::RebindMask(d, hn::Gt(hn::LoadU(whole, padding + some.first + i), hn::Zero(whole)));
      hn::StoreU(hn::Add(hn::LoadU(d, scores + i), hn::IfThenZeroElse(counted, hn::Set(d, filter))), d, scores + i);
    });
  }

  HWY_NOINLINE void load_fresh(const Fresh& from, Place at, float* to) const {
    const int64_t width = from.width;
    const int64_t pairs = from.pairs;
    read(data(from.x) + from.x.at(at.batch, at.head, indices[at.batch].first + at.row), 1, width, to);
    float other[kWidestHead];
    if (from.bias) {
      read(data(from.bias) + from.bias.at(0, at.head, 0), 1, width, other);
      add_to(to, other, width);
    }
    if (from.norm) {
      read(data(from.norm), 1, width, other);
      attention::normalize_head(to, other, width, from.epsilon);
      round_row(to, width);
    }
    if (pairs == 0) return;
    to += p.first_turned;
    const int64_t start = indices.angle_of(at.batch, at.row) * pairs;
    read(data(p.cos) + start, 1, pairs, other);
    read(data(p.sin) + start, 1, pairs, other + pairs);
    const auto turn = [&](auto d, int64_t pair, float* first, float* second) HWY_ATTR {
      const auto cos = hn::LoadU(d, other + pair);
      const auto sin = hn::LoadU(d, other + pairs + pair);
      const auto a = hn::LoadU(d, first);
      const auto b = hn::LoadU(d, second);
      hn::StoreU(hn::NegMulAdd(b, sin, hn::Mul(a, cos)), d, first);
      hn::StoreU(hn::MulAdd(a, sin, hn::Mul(b, cos)), d, second);
    };
    if (p.interleaved) {
      for (int64_t i = 0; i < pairs; ++i) turn(hn::CappedTag<float, 1>(), i, to + 2 * i, to + 2 * i + 1);
    } else {
      for_vectors<float>(pairs, [&](auto d, int64_t i) HWY_ATTR { turn(d, i, to + i, to + pairs + i); });
    }
  }

  void fill_head(int64_t batch, int64_t head, bool of_keys) const {
    const int64_t width = of_keys ? p.depth : p.columns;
    const Rows& rows = sources_[of_keys ? 0 : 1].rows;
    if (!p.in_place && !p.starts) {
      S* cache = cache_[of_keys ? 0 : 1] + rows.at(batch, head, 0);
      const Rows& past = of_keys ? p.past_k : p.past_v;
      for (int64_t row = 0; row < p.past; ++row)
        std::copy_n(data(past) + past.at(batch, head, row), width, cache + row * width);
      std::fill(cache + p.past * width, cache + p.capacity * width, S{});
    }
    const Fresh fresh =
        of_keys ? Fresh{p.k, p.k_bias, p.k_norm, p.k_epsilon, p.pairs, width} : Fresh{p.v, p.v_bias, {}, 0, 0, width};
    for (int64_t row = 0; row < (p.starts ? indices[batch].queries : p.fresh); ++row) {
      const Home home = indices.slot_of(batch, row);
      if (!home) continue;
      float wide[kWidestHead];
      load_fresh(fresh, {batch, head, row}, wide);
      write(wide, width, cache_[of_keys ? 0 : 1] + rows.at(home.page, head, home.row));
    }
  }

  std::span<const View> inputs_;
  S* y_;
  std::array<Source, 2> sources_{};  // of the keys and the values
  std::array<S*, 2> cache_{};
  std::array<std::vector<S>, 2> own_cache_;  // where the caller wants none
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
