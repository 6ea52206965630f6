// A HeadsProblem on the CPU. For a prompt, a task takes some queries of all the heads that share their keys, packs
// each block of keys and values once, and runs tiles of queries through the GEMM's microkernel as far as they see.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "attention/heads_cpu.cpp"
#include <hwy/foreach_target.h>

#include <numeric>

#include "attention/token-inl.h"
#include "cpu/vector_kernel.h"
#include "gemm/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

// Its rows are the heads of the first query, then those of the next, so that a tile's rows see nearly the same keys.
template <class S>
class PromptTask {
  static constexpr int64_t kWidth = kTileColumns<float>;
  static constexpr int64_t kScorePitch = pitch_for<float>(2 * kKeyBlock);

 public:
  PromptTask(const HeadsCall<S>& call, int64_t batch, Range heads, Range rows, CpuContext& context)
      : call_(call),
        p_(call.p),
        batch_(batch),
        first_head_(heads.first),
        group_(heads.count),
        rows_(rows),
        q_pitch_(pitch_for<float>(p_.depth)),
        pitch_(round_up(p_.columns, kWidth)) {
    const std::array sizes{rows.count * q_pitch_,
                           kTileRows * kScorePitch,
                           kKeyBlock * p_.depth,
                           kKeyBlock * pitch_,
                           rows.count * pitch_,
                           rows.count,
                           rows.count};
    auto* memory =
        static_cast<float*>(context.scratch(std::accumulate(sizes.begin(), sizes.end(), int64_t{0}) * sizeof(float)));
    const std::array parts{&q_, &scores_, &packed_keys_, &packed_values_, &sums_, &largest_, &totals_};
    for (size_t i = 0; i < parts.size(); ++i) *parts[i] = std::exchange(memory, memory + sizes[i]);
  }

  void run() {
    for (int64_t i = 0; i < rows_.count; ++i) call_.load_query(batch_, head_of(i), query_of(i), q_ + i * q_pitch_);
    std::fill_n(sums_, rows_.count * pitch_, 0.0F);
    std::fill_n(largest_, rows_.count, kLowestScore);
    std::fill_n(totals_, rows_.count, 0.0F);
    const Range all = seen_by({0, rows_.count});
    const int64_t end = all.first + all.count;
    std::vector<S> spare;
    for (Range block = block_from(all.first, end); block.count > 0;
         block = block_from(block.first + block.count, end)) {
      const Stretch<S> keys = call_.keys(batch_, first_head_ / p_.group(), block, spare);
      pack({keys.rows, 1, keys.step}, p_.depth, block.count, packed_keys_);
      const Stretch<S> values = call_.values(batch_, first_head_ / p_.group(), block, spare);
      pack({values.rows, values.step, 1}, block.count, p_.columns, packed_values_);
      for (int64_t i = 0; i < rows_.count; i += kTileRows)
        attend({i, std::min<int64_t>(kTileRows, rows_.count - i)}, block);
    }
    for (int64_t i = 0; i < rows_.count; ++i)
      call_.store(batch_, head_of(i), query_of(i), sums_ + i * pitch_, largest_[i], totals_[i]);
  }

 private:
  static HWY_NOINLINE void pack(Matrix<S> source, int64_t depth, int64_t columns, float* to) {
    pack_panels(source, depth, columns, to);
  }

  int64_t query_of(int64_t row) const { return (rows_.first + row) / group_; }
  int64_t head_of(int64_t row) const { return first_head_ + (rows_.first + row) % group_; }

  // The next keys that any of the rows sees.
  Range block_from(int64_t first, int64_t end) const {
    if (p_.block == 0) return {first, std::min(kKeyBlock, end - first)};
    return call_.indices.next_seen(batch_, first_head_, rows_, {first, end - first}, kKeyBlock);
  }

  // By any of the rows.
  Range seen_by(Range rows) const {
    const int64_t first = call_.indices.seen_by(batch_, query_of(rows.first)).first;
    const Range last = call_.indices.seen_by(batch_, query_of(rows.first + rows.count - 1));
    return {first, last.first + last.count - first};
  }

  static Range common(Range a, Range b) {
    const int64_t first = std::max(a.first, b.first);
    return {first, std::max<int64_t>(std::min(a.first + a.count, b.first + b.count) - first, 0)};
  }

  void attend(Range rows, Range block) {
    const Range seen = common(seen_by(rows), block);
    if (seen.count == 0) return;
    const int64_t skipped = (seen.first - block.first) / kWidth * kWidth;
    const Range some{block.first + skipped, seen.first + seen.count - block.first - skipped};
    Tile<float> tile{};
    tile.a = q_ + rows.first * q_pitch_;
    tile.a_pitch = q_pitch_;
    tile.b = packed_keys_ + skipped * p_.depth;
    tile.depth = p_.depth;
    tile.out = scores_;
    tile.out_pitch = kScorePitch;
    tile.alpha = static_cast<float>(p_.scale);
    tile.upcoming = reinterpret_cast<const char*>(scores_);
    multiply_tile(tile, rows.count, round_up(some.count, kWidth));
    for (int64_t i = 0; i < rows.count; ++i) to_powers(rows.first + i, some, scores_ + i * kScorePitch);
    tile.a = scores_;
    tile.a_pitch = kScorePitch;
    tile.depth = some.count;
    tile.out_pitch = tile.earlier_pitch = pitch_;
    tile.alpha = 1;
    // Panel by panel, since they are deeper than this product.
    for (int64_t column = 0; column < pitch_; column += kWidth) {
      tile.b = packed_values_ + column * block.count + skipped * kWidth;
      tile.earlier = tile.out = sums_ + rows.first * pitch_ + column;
      multiply_tile(tile, rows.count, kWidth);
    }
  }

  // What has been added up so far is rescaled to the new largest score.
  HWY_INLINE void to_powers(int64_t row, Range some, float* scores) {
    const int64_t query = query_of(row);
    const Range seen = common(call_.indices.seen_by(batch_, query), some);
    if (seen.count == 0) return void(std::fill_n(scores, some.count, 0.0F));
    float* own = scores + (seen.first - some.first);
    std::fill(scores, own, 0.0F);
    if (call_.adjusts()) call_.adjust(batch_, head_of(row), query, seen, own);
    const int64_t padded = pad_for_softmax(own, seen.count);
    const float largest = std::max(largest_[row], largest_of(own, padded));
    if (totals_[row] != 0 && largest != largest_[row]) {
      const float factor = std::exp(largest_[row] - largest);
      totals_[row] *= factor;
      scale_by(sums_ + row * pitch_, factor, pitch_);
    }
    largest_[row] = largest;
    totals_[row] += exponentiate(own, padded, largest);
    if (own + padded < scores + some.count) std::fill(own + padded, scores + some.count, 0.0F);
  }

  const HeadsCall<S>& call_;
  const HeadsProblem& p_;
  int64_t batch_;
  int64_t first_head_;
  int64_t group_;
  Range rows_;
  int64_t q_pitch_;
  int64_t pitch_;  // of the sums
  // Scratch.
  float* q_;
  float* scores_;
  float* packed_keys_;
  float* packed_values_;
  float* sums_;
  float* largest_;
  float* totals_;
};

// One query's row of the scores as an output of their own, which is for inspection and so is plain.
template <class S>
HWY_NOINLINE void show_scores(const HeadsCall<S>& call, int64_t row, S* all, CpuContext& context) {
  using attention::Shown;
  const HeadsProblem& p = call.p;
  const int64_t batch = row / p.queries / p.heads;
  const int64_t head = row / p.queries % p.heads;
  const int64_t query = row % p.queries;
  auto* scores = static_cast<float*>(context.scratch((p.capacity + Floats::kSize) * sizeof(float)));
  float q[kWidestHead];
  call.load_query(batch, head, query, q);
  const Range seen = p.shown < Shown::masked ? Range{0, p.capacity} : call.indices.seen_by(batch, query);
  const int64_t end = seen.first + seen.count;
  std::vector<S> spare;
  for (int64_t first = seen.first; first < end; first += kKeyBlock) {
    const Range some{first, std::min(kKeyBlock, end - first)};
    const Stretch<S> keys = call.keys(batch, head / p.group(), some, spare);
    for (int64_t key = first; key < first + some.count; ++key) {
      const S* k = keys.rows + (key - first) * keys.step;
      const auto term = [&](auto d, int64_t i) HWY_ATTR { return hn::Mul(hn::LoadU(d, q + i), load_wide(d, k + i)); };
      scores[key] = static_cast<float>(p.scale * sum_of<float>(p.depth, term));
    }
    if (p.shown == Shown::capped && p.softcap > 0) call.cap(scores + first, some.count);
    if (p.shown >= Shown::masked) call.adjust(batch, head, query, some, scores + first);
  }
  std::fill(scores, scores + seen.first, -INFINITY);
  std::fill(scores + end, scores + p.capacity, -INFINITY);
  if (p.shown == Shown::softmax) {
    const int64_t padded = pad_for_softmax(scores, p.capacity);
    const float total = exponentiate(scores, padded, std::max(kLowestScore, largest_of(scores, padded)));
    if (total != 0) scale_by(scores, 1 / total, p.capacity);
  }
  narrow(scores, p.capacity, all + row * p.capacity);
}

template <class S>
class HeadsKernel final : public CpuKernel {
 public:
  explicit HeadsKernel(HeadsProblem problem) : p_(std::move(problem)) {}

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const HeadsCall<S> call(p_, inputs, outputs);
    if (p_.cached) call.fill_cache(context);
    if (p_.shown != attention::Shown::none) {
      run_tasks(context, p_.batch * p_.heads * p_.queries, outputs[3].shape.count() * p_.depth,
                [&](int64_t row) { show_scores(call, row, static_cast<S*>(outputs[3].data), context); });
    }
    if (p_.queries == 1 || p_.starts) Token<S>(call, context).run(context);
    if (p_.queries > 1) run_prompts(call, context);
  }

 private:
  // For the batch entries that have several queries.
  void run_prompts(const HeadsCall<S>& call, CpuContext& context) const {
    // Each task packs its keys again, which costs as much as some twenty rows do. Their number follows from the shape
    // alone, so that the threads change no bit. Under a sparse layout, a task's rows are few and of one head, so that
    // they skip the same keys.
    constexpr int64_t kEnoughTasks = 32;
    const int64_t group = p_.block > 0 ? 1 : p_.group();
    const int64_t groups = p_.heads / group;
    const int64_t all_rows = p_.heads * (p_.starts ? p_.tokens : p_.batch * p_.queries);
    const int64_t each =
        std::clamp<int64_t>(round_up(all_rows / kEnoughTasks, kTileRows), 96, p_.block > 0 ? 192 : 384);
    const int64_t parts = ceil_div(p_.queries * group, each);
    const int64_t matrices = p_.batch * groups;
    run_tasks(context, matrices * parts, all_rows * p_.capacity * p_.depth / 4, [&](int64_t i) {
      // The last queries see the most keys, and so go first.
      const int64_t first = (parts - 1 - i / matrices) * each;
      const int64_t batch = i % matrices / groups;
      const int64_t rows = call.indices[batch].queries * group;
      if (first >= rows || rows == group) return;
      PromptTask<S>(call, batch, {i % groups * group, group}, {first, std::min(each, rows - first)}, context).run();
    });
  }

  HeadsProblem p_;
};

std::unique_ptr<CpuKernel> make_heads(const CpuKernelInfo& info) {
  const HeadsProblem problem = HeadsProblem::from_value(info.derived["problem"]);
  switch (info.outputs[0].dtype) {
    case DType::float32: return std::make_unique<HeadsKernel<float>>(problem);
    case DType::float16: return std::make_unique<HeadsKernel<Float16>>(problem);
    case DType::bfloat16: return std::make_unique<HeadsKernel<BFloat16>>(problem);
    default: fail("the type {} is not supported", name_of(info.outputs[0].dtype));
  }
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("attention_heads", make_heads)
#endif
