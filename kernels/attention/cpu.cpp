// Attention on the CPU, with an online softmax. A task takes some queries of one head. For each block of keys it packs
// kᵀ and v, and for each tile of queries computes the scores, turns them into powers, and adds those rows of v.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/cpu.cpp"
#include <hwy/foreach_target.h>

#include <numeric>
#include <utility>

#include "attention/problem.h"
#include "core/arithmetic.h"
#include "core/types.h"
#include "cpu/vector_kernel.h"
#include "gemm/cpu_blocking.h"
#include "gemm/pack-inl.h"
#include "normalize/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using gemm::kK;
using gemm::kM;
using gemm::kN;
using gemm::Range;

// A block of keys and its values stay in the L2 cache, and a tile's scores in the L1.
constexpr int64_t kKeys = 256;
constexpr int64_t kMaxQueries = 384;

template <class S>
class Task {
  using T = Wide<S>;
  static constexpr int64_t kWidth = kTileColumns<T>;
  static constexpr int64_t kScorePitch = pitch_for<T>(kKeys);

 public:
  Task(const attention::Problem& problem, std::span<const View> inputs, int64_t head, Range queries,
       CpuContext& context)
      : p_(problem),
        first_(problem.scores),
        second_(problem.mix),
        queries_(queries),
        head_(head),
        pitch_(round_up(second_.n, kWidth)) {
    const auto start = [&](size_t port, const gemm::Problem& product, const Strides& strides) {
      return static_cast<const S*>(inputs[port].data) + product.start_of(strides, head);
    };
    keys_ = {start(1, first_, first_.b), first_.b[kK], first_.b[kN]};
    values_ = {start(2, second_, second_.b), second_.b[kK], second_.b[kN]};
    mask_ = {first_.has_c ? start(3, first_, first_.c) : nullptr, first_.c[kM], first_.c[kN]};
    const std::array sizes{queries.count * pitch_for<T>(first_.k),
                           kTileRows * kScorePitch,
                           kKeys * first_.k,
                           kKeys * pitch_,
                           queries.count * pitch_,
                           kKeys,
                           queries.count,
                           queries.count};
    T* memory = static_cast<T*>(context.scratch(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) * sizeof(T)));
    const std::array parts{&q_, &scores_, &packed_keys_, &packed_values_, &sums_, &mask_row_, &largest_, &totals_};
    for (size_t i = 0; i < parts.size(); ++i) *parts[i] = std::exchange(memory, memory + sizes[i]);
    const Matrix<S> q{start(0, first_, first_.a), first_.a[kM], first_.a[kK]};
    pack_rows(q.from(queries.first, 0), queries.count, first_.k, q_, pitch_for<T>(first_.k));
    // Finite, so that keys that are masked by -∞ have the power 0 even when they come first.
    std::fill_n(largest_, queries.count, std::numeric_limits<T>::lowest());
    std::fill_n(totals_, queries.count, T{0});
  }

  void run(S* y) {
    const int64_t tiles = ceil_div(queries_.count, kTileRows);
    for (int64_t key = 0; key < first_.n; key += kKeys) {
      const Range keys{key, std::min(kKeys, first_.n - key)};
      pack_panels(keys_.from(0, key), first_.k, keys.count, packed_keys_);
      pack_panels(values_.from(key, 0), keys.count, second_.n, packed_values_);
      for (int64_t i = 0; i < tiles; ++i) attend(gemm::part_of(queries_.count, 1, tiles, i), keys);
    }
    y += second_.start_of(second_.y, head_) + queries_.first * second_.y[kM];
    for (int64_t i = 0; i < queries_.count; ++i) {
      T* row = sums_ + i * pitch_;
      scale_by(row, 1 / totals_[i], pitch_);
      if (p_.zero_undefined && !(totals_[i] > 0)) std::fill_n(row, second_.n, T{0});
      narrow(row, second_.n, y + i * second_.y[kM], second_.y[kN]);
    }
  }

 private:
  void attend(Range rows, Range keys) {
    Tile<T> tile{};
    tile.a_pitch = pitch_for<T>(first_.k);
    tile.a = q_ + rows.first * tile.a_pitch;
    tile.depth = first_.k;
    tile.out_pitch = kScorePitch;
    tile.alpha = static_cast<T>(first_.alpha);
    tile.upcoming = reinterpret_cast<const char*>(scores_);
    tile.b = packed_keys_;
    tile.out = scores_;
    multiply_tile(tile, rows.count, round_up(keys.count, kWidth));
    for (int64_t i = 0; i < rows.count; ++i) to_powers(rows.first + i, keys, scores_ + i * kScorePitch);
    tile.a = scores_;
    tile.a_pitch = kScorePitch;
    tile.depth = keys.count;
    tile.out_pitch = tile.earlier_pitch = pitch_;
    tile.alpha = 1;
    tile.b = packed_values_;
    tile.out = sums_ + rows.first * pitch_;
    tile.earlier = keys.first > 0 ? tile.out : nullptr;
    multiply_tile(tile, rows.count, pitch_);
  }

  // What has been added up so far is rescaled to the new largest score.
  HWY_INLINE void to_powers(int64_t query, Range keys, T* scores) {
    if (mask_.data != nullptr) {
      const S* mask = mask_.from(queries_.first + query, keys.first).data;
      const bool in_place = std::is_same_v<S, T> && mask_.column_step == 1;
      if (!in_place) widen(mask, mask_.column_step, keys.count, mask_row_);
      add_to(scores, in_place ? reinterpret_cast<const T*>(mask) : mask_row_, keys.count);
    }
    const int64_t padded = pad_for_softmax(scores, keys.count);
    const T largest = std::max(largest_[query], largest_of(scores, padded));
    if (keys.first > 0 && largest != largest_[query]) {
      const T factor = std::exp(largest_[query] - largest);
      totals_[query] *= factor;
      scale_by(sums_ + query * pitch_, factor, pitch_);
    }
    largest_[query] = largest;
    totals_[query] += exponentiate(scores, padded, largest);
  }

  const attention::Problem& p_;
  const gemm::Problem& first_;
  const gemm::Problem& second_;
  Range queries_;
  int64_t head_;
  int64_t pitch_;  // of the sums
  Matrix<S> keys_;
  Matrix<S> values_;
  Matrix<S> mask_;
  // Scratch.
  T* q_;
  T* scores_;
  T* packed_keys_;
  T* packed_values_;
  T* sums_;
  T* mask_row_;
  T* largest_;
  T* totals_;
};

template <class S>
class AttentionKernel final : public CpuKernel {
 public:
  AttentionKernel(attention::Problem problem, int threads) : p_(std::move(problem)), heads_(p_.scores.batch.count()) {
    // Each part of a head's queries packs the keys again, which costs as much as some twenty queries do.
    const auto cost = [&](int64_t parts) {
      return (2 * ceil_div(heads_ * parts, threads) + (threads > 1 ? 1 : 0)) * (ceil_div(p_.scores.m, parts) + 20);
    };
    parts_ = ceil_div(p_.scores.m, kMaxQueries);
    for (int64_t parts = parts_, most = std::min(parts_ + threads, ceil_div(p_.scores.m, kTileRows)); parts <= most;
         ++parts) {
      if (cost(parts) < cost(parts_)) parts_ = parts;
    }
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    context.parallel_for(heads_ * parts_, [&](size_t index) {
      const auto task = static_cast<int64_t>(index);
      Task<S>(p_, inputs, task / parts_, gemm::part_of(p_.scores.m, 1, parts_, task % parts_), context)
          .run(static_cast<S*>(outputs[0].data));
    });
  }

 private:
  attention::Problem p_;
  int64_t heads_;
  int64_t parts_;
};

std::unique_ptr<CpuKernel> make_attention(const CpuKernelInfo& info) {
  return visit_float(info.outputs[0].dtype, [&]<class S>(S) -> std::unique_ptr<CpuKernel> {
    return std::make_unique<AttentionKernel<S>>(attention::Problem::from_value(info.derived["problem"]), info.threads);
  });
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("attention", make_attention)
#endif
