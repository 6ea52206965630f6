// The CPU's GEMM. Each task owns a rectangle of the output. For each run of k it packs its rows of A, and takes B a
// block at a time, so that the block stays in the L2 cache while tiles sweep over it from left to right.
// A constant B is packed once, whole; any other is packed block by block into scratch.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_packed.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/copy.h"
#include "cpu/isa.h"
#include "cpu/kernel_registry.h"
#include "gemm/cpu_blocking.h"
#include "gemm/epilogue-inl.h"
#include "gemm/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using gemm::Range;

// One rectangle of the output.
template <class S>
class Task {
  using T = Wide<S>;
  static constexpr bool kSumsInOutput = std::is_same_v<S, T>;
  static constexpr int64_t kWidth = kTileColumns<T>;

 public:
  Task(const gemm::Problem& problem, const gemm::Blocking& blocking, const Operands<S>& operands, const T* packed_b,
       int64_t index, CpuContext& context)
      : p_(problem),
        blocking_(blocking),
        operands_(operands),
        packed_b_(packed_b),
        rows_(gemm::part_of(p_.m, 1, blocking.row_tasks, index % blocking.row_tasks)),
        columns_(gemm::part_of(p_.n, kWidth, blocking.column_tasks, index / blocking.row_tasks)) {
    const int64_t a_size = rows_.count * kPitchA<T>;
    const int64_t b_size = packed_b == nullptr ? blocking.depth * blocking.block_columns : 0;
    const int64_t sums_size =
        !kSumsInOutput && p_.k > blocking.depth ? rows_.count * round_up(columns_.count, kWidth) : 0;
    a_ = static_cast<T*>(context.scratch((a_size + b_size + sums_size) * sizeof(T)));
    b_ = a_ + a_size;
    sums_ = b_ + b_size;
    sums_pitch_ = round_up(columns_.count, kWidth);
    if constexpr (kSumsInOutput) {
      sums_ = operands.y + rows_.first * p_.n + columns_.first;
      sums_pitch_ = p_.n;
    }
  }

  void run() {
    for (int64_t k = 0; k < p_.k; k += blocking_.depth) {
      for (int64_t j = 0; j < columns_.count; j += blocking_.block_columns) multiply_block(run_from(k), block_from(j));
    }
  }

 private:
  Range run_from(int64_t k) const { return {k, std::min(blocking_.depth, p_.k - k)}; }
  // Counted from the task's first column.
  Range block_from(int64_t j) const { return {j, std::min(blocking_.block_columns, columns_.count - j)}; }

  const T* packed_block(Range run, Range block) const {
    return packed_b_ + run.first * round_up(p_.n, kWidth) + (columns_.first + block.first) * run.count;
  }

  // Has the block's tiles fetch the block after it, each an equal share.
  void plan_prefetch(Tile<T>& tile, Range run, Range block, int64_t tiles) const {
    const bool wraps = block.first + block.count == columns_.count;
    if (packed_b_ == nullptr || (wraps && run.first + run.count == p_.k)) return;
    const Range next_run = wraps ? run_from(run.first + run.count) : run;
    const Range next = block_from(wraps ? 0 : block.first + block.count);
    const int64_t bytes = round_up(next.count, kWidth) * next_run.count * int64_t{sizeof(T)};
    tile.upcoming = reinterpret_cast<const char*>(packed_block(next_run, next));
    tile.upcoming_step = std::min<int64_t>(bytes / (tiles * ceil_div(run.count, 4)), 64);
  }

  void multiply_block(Range run, Range block) {
    const T* b = packed_b_ != nullptr ? packed_block(run, block) : b_;
    if (packed_b_ == nullptr) {
      const Matrix<S> source{operands_.b, p_.b[kK], p_.b[kN]};
      pack_panels(source.from(run.first, columns_.first + block.first), run.count, block.count, b_);
    }
    // Tiles of nearly equal height: a last one of a row or two could not keep the multipliers busy.
    const int64_t row_tiles = ceil_div(rows_.count, kTileRows);
    Tile<T> tile{};
    tile.depth = run.count;
    tile.upcoming = reinterpret_cast<const char*>(b);
    plan_prefetch(tile, run, block, row_tiles * ceil_div(block.count, kWidth));
    for (int64_t i = 0; i < row_tiles; ++i) {
      const Range rows = gemm::part_of(rows_.count, 1, row_tiles, i);
      T* a = a_ + rows.first * kPitchA<T>;
      if (block.first == 0) {
        const Matrix<S> source{operands_.a, p_.a[kM], p_.a[kK]};
        pack_rows(source.from(rows_.first + rows.first, run.first), rows.count, run.count, a, kPitchA<T>);
      }
      tile.a = a;
      for (int64_t j = 0; j < block.count; j += kWidth) {
        tile.b = b + j * run.count;
        multiply(tile, run, rows, {block.first + j, std::min(kWidth, block.count - j)});
        tile.upcoming += tile.upcoming_step * (run.count / 4);
      }
    }
  }

  // Straight into the sums or the output where whole vectors fit; else by way of a buffer.
  HWY_INLINE void multiply(Tile<T>& tile, Range run, Range rows, Range columns) const {
    const bool last = run.first + run.count == p_.k;
    const bool finishes = last && kSumsInOutput && (!p_.has_c || p_.c[kN] == 1);
    const bool direct = columns.count % kLanes<T> == 0 && (!last || finishes);
    alignas(64) T buffer[kTileRows * kWidth];
    tile.out = direct ? sums_ + rows.first * sums_pitch_ + columns.first : buffer;
    tile.out_pitch = direct ? sums_pitch_ : kWidth;
    tile.accumulate = direct && run.first > 0;
    tile.alpha = direct && last ? static_cast<T>(p_.alpha) : 1;
    tile.c = nullptr;
    if constexpr (kSumsInOutput) {
      if (direct && last && p_.has_c) {
        tile.beta = static_cast<T>(p_.beta);
        tile.c = operands_.c + (rows_.first + rows.first) * p_.c[kM] + columns_.first + columns.first;
        tile.c_pitch = p_.c[kM];
      }
    }
    multiply_tile(tile, rows.count, columns.count);
    if (!direct) drain(buffer, run, rows, columns);
  }

  void drain(T* buffer, Range run, Range rows, Range columns) const {
    for (int64_t i = rows.first; i < rows.first + rows.count; ++i, buffer += kWidth) {
      if (run.first > 0) add_to(buffer, sums_ + i * sums_pitch_ + columns.first, columns.count);
      if (run.first + run.count == p_.k) {
        finish_row(p_, operands_, rows_.first + i, columns_.first + columns.first, buffer, columns.count);
      } else {
        std::copy_n(buffer, columns.count, sums_ + i * sums_pitch_ + columns.first);
      }
    }
  }

  const gemm::Problem& p_;
  const gemm::Blocking& blocking_;
  const Operands<S>& operands_;
  const T* packed_b_;  // all of B as [run of k][panel], or null
  Range rows_;
  Range columns_;
  T* a_;     // the task's rows for one run of k
  T* b_;     // one block, when B is not packed already
  T* sums_;  // between runs of k
  int64_t sums_pitch_;
};

template <class S>
class PackedGemm final : public CpuKernel {
  using T = Wide<S>;
  static constexpr int64_t kWidth = kTileColumns<T>;

 public:
  PackedGemm(const gemm::Problem& problem, const CpuKernelInfo& info)
      : p_(problem),
        packs_once_(info.derived["packOnce"].truthy()),
        blocking_(choose_blocking(p_, {kTileRows, kWidth, kMaxDepth<T>, sizeof(T)}, info.threads, packs_once_)),
        key_(formatted("gemm {} {} {} {} {} {}", p_.k, p_.n, p_.b[kK], p_.b[kN], blocking_.depth, kWidth)) {
    if (p_.k == 0) fail("the packed GEMM needs k > 0");
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const Operands<S> operands(inputs, outputs);
    const T* packed_b = packs_once_ ? pack_whole(operands.b, context) : nullptr;
    context.parallel_for(blocking_.row_tasks * blocking_.column_tasks, [&](size_t index) {
      Task<S>(p_, blocking_, operands, packed_b, static_cast<int64_t>(index), context).run();
    });
  }

 private:
  const T* pack_whole(const S* b, CpuContext& context) const {
    const int64_t padded = round_up(p_.n, kWidth);
    const auto fill = [&](void* memory) {
      const int64_t blocks = ceil_div(p_.n, blocking_.block_columns);
      context.parallel_for(ceil_div(p_.k, blocking_.depth) * blocks, [&](size_t index) {
        const int64_t k = static_cast<int64_t>(index) / blocks * blocking_.depth;
        const int64_t j = static_cast<int64_t>(index) % blocks * blocking_.block_columns;
        const int64_t depth = std::min(blocking_.depth, p_.k - k);
        pack_panels(Matrix<S>{b, p_.b[kK], p_.b[kN]}.from(k, j), depth, std::min(blocking_.block_columns, p_.n - j),
                    static_cast<T*>(memory) + k * padded + j * depth);
      });
    };
    return static_cast<const T*>(context.packed(1, key_, p_.k * padded * sizeof(T), std::cref(fill)));
  }

  gemm::Problem p_;
  bool packs_once_;
  gemm::Blocking blocking_;
  std::string key_;  // all that the packed layout depends on
};

std::unique_ptr<CpuKernel> make_packed_gemm(const CpuKernelInfo& info) {
  const gemm::Problem problem = problem_of(info);
  return visit_float(problem.dtype, [&]<class S>(S) -> std::unique_ptr<CpuKernel> {
    return std::make_unique<PackedGemm<S>>(problem, info);
  });
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {
HWY_EXPORT(make_packed_gemm);
const cpu::BuiltinKernel kPacked("gemm.packed", [](const CpuKernelInfo& info) {
  return cpu::for_target(HWY_DISPATCH_TABLE(make_packed_gemm), info.isa)(info);
});
}  // namespace
}  // namespace kernelry
#endif
