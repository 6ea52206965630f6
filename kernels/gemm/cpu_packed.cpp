// The CPU's GEMM. Each task owns a rectangle of the output. For each run of k it takes its rows of A, packed unless
// they can be read in place, and B a block at a time, so that the block stays in the L2 cache while tiles sweep over it
// from left to right. A constant B is packed once, whole; any other is packed block by block into scratch, where
// quantized weights become floats.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_packed.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "core/types.h"
#include "cpu/vector_kernel.h"
#include "gemm/cpu_blocking.h"
#include "gemm/epilogue-inl.h"
#include "gemm/nbits_panels-inl.h"
#include "gemm/pack-inl.h"
#include "gemm/patch_panels-inl.h"
#include "gemm/patches-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using gemm::Range;

// What all tasks of a call share.
struct Setup {
  gemm::Problem problem;
  gemm::Blocking blocking;
  std::optional<map::Program> activation;
  std::optional<PatchLoader> patches;
  bool relu;  // the activation is one that the microkernel has
  std::optional<PatchPanels> patches_of_b = {};
};

// One rectangle of one matrix of the output.
template <class S>
class Task {
  using T = Wide<S>;
  static constexpr bool kIsWide = std::is_same_v<S, T>;
  static constexpr int64_t kWidth = kTileColumns<T>;
  static constexpr int64_t kBufferColumns = 4 * kWidth;

 public:
  Task(const Setup& setup, const Operands<S>& operands, const T* packed_b, const Panels* quantized_b, int64_t index,
       CpuContext& context)
      : setup_(setup),
        p_(setup.problem),
        blocking_(setup.blocking),
        operands_(operands),
        packed_b_(packed_b),
        quantized_b_(quantized_b),
        rows_(gemm::part_of(p_.m, 1, blocking_.row_tasks, index % blocking_.row_tasks)),
        columns_(gemm::part_of(p_.n, kWidth, blocking_.column_tasks, index / blocking_.row_tasks)),
        sums_in_output_(kIsWide && p_.y[kN] == 1),
        kernel_adds_(kIsWide && (!p_.has_c || p_.c[kN] == 1) && (!p_.has_r || p_.r[kN] == 1)) {
    const int64_t a_size = blocking_.packs_a ? rows_.count * pitch_for<T>(blocking_.depth) : 0;
    const int64_t b_size = packed_b == nullptr ? blocking_.depth * blocking_.block_columns : 0;
    const int64_t sums_size =
        !sums_in_output_ && p_.k > blocking_.depth ? rows_.count * round_up(columns_.count, kWidth) : 0;
    const size_t activation_bytes = setup.activation ? setup.activation->scratch_bytes() : 0;
    a_ = static_cast<T*>(context.scratch((a_size + b_size + sums_size) * sizeof(T) + activation_bytes));
    b_ = a_ + a_size;
    sums_ = b_ + b_size;
    activation_scratch_ = sums_ + sums_size;
    sums_pitch_ = round_up(columns_.count, kWidth);
    if (sums_in_output_) {
      sums_ = reinterpret_cast<T*>(operands.y) + rows_.first * p_.y[kM] + columns_.first;
      sums_pitch_ = p_.y[kM];
    }
  }

  void run() {
    for (int64_t k = 0; k < p_.k; k += blocking_.depth) {
      if (k > 0) check_cancellation();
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

  void load_block(Range run, Range columns) const {
    if constexpr (std::is_same_v<T, float>) {
      if (quantized_b_ != nullptr) return quantized_b_->dequantize(run, columns, b_);
    }
    if (setup_.patches_of_b) return setup_.patches_of_b->pack(operands_.b, run, columns, b_);
    const Matrix<S> source{operands_.b, p_.b[kK], p_.b[kN]};
    pack_panels(source.from(run.first, columns.first), run.count, columns.count, b_);
  }

  void multiply_block(Range run, Range block) {
    const T* b = packed_b_ != nullptr ? packed_block(run, block) : b_;
    if (packed_b_ == nullptr) load_block(run, {columns_.first + block.first, block.count});
    // Tiles of nearly equal height: a last one of a row or two could not keep the multipliers busy.
    const int64_t row_tiles = ceil_div(rows_.count, kTileRows);
    Tile<T> tile{};
    tile.depth = run.count;
    tile.upcoming = reinterpret_cast<const char*>(b);
    plan_prefetch(tile, run, block, row_tiles * ceil_div(block.count, kWidth));
    const int64_t most = is_direct(run) ? block.count : kBufferColumns;
    const int64_t taller = rows_.count % row_tiles;
    Range rows{0, 0};
    for (int64_t i = 0, height = rows_.count / row_tiles; i < row_tiles; ++i) {
      rows = {rows.first + rows.count, height + (i < taller ? 1 : 0)};
      load_rows(tile, rows, run, block.first == 0);
      for (int64_t j = 0, count = 0; j < block.count; j += count) {
        count = block.count - j < kWidth ? block.count - j : std::min((block.count - j) / kWidth * kWidth, most);
        tile.b = b + j * run.count;
        multiply(tile, run, rows, {block.first + j, count});
        tile.upcoming += tile.upcoming_step * (run.count / 4) * ceil_div(count, kWidth);
      }
    }
  }

  // Points the tile to its rows of A, which are packed when the first block needs them.
  HWY_INLINE void load_rows(Tile<T>& tile, Range rows, Range run, bool first) const {
    const Matrix<S> source = Matrix<S>{operands_.a, p_.a[kM], p_.a[kK]}.from(rows_.first + rows.first, run.first);
    tile.a_pitch = blocking_.packs_a ? pitch_for<T>(blocking_.depth) : p_.a[kM];
    T* packed = a_ + (blocking_.packs_a ? rows.first * tile.a_pitch : 0);
    tile.a = blocking_.packs_a ? packed : reinterpret_cast<const T*>(source.data);
    if (!first || !blocking_.packs_a) return;
    if (!setup_.patches) return pack_rows(source, rows.count, run.count, packed, tile.a_pitch);
    setup_.patches->pack(operands_.a, rows_.first + rows.first, rows.count, run.first, run.count, packed, tile.a_pitch);
  }

  // Whether the microkernel writes whole vectors of this run where they belong.
  bool is_direct(Range run) const {
    return run.first + run.count < p_.k || (kernel_adds_ && sums_in_output_ && (setup_.relu || !setup_.activation));
  }

  // The microkernel does as much as it can where whole vectors fit. The rest is done in a buffer.
  HWY_INLINE void multiply(Tile<T>& tile, Range run, Range rows, Range columns) const {
    const bool last = run.first + run.count == p_.k;
    const bool whole = columns.count % kLanes<T> == 0;
    const bool adds = last && whole && kernel_adds_;
    const bool direct = whole && is_direct(run);
    const int64_t pitch = round_up(columns.count, kLanes<T>);
    alignas(64) T buffer[kTileRows * kBufferColumns];
    const int64_t place = rows.first * sums_pitch_ + columns.first;
    tile.out = direct ? sums_ + place : buffer;
    tile.out_pitch = direct ? sums_pitch_ : pitch;
    tile.earlier = whole && run.first > 0 ? sums_ + place : nullptr;
    tile.earlier_pitch = sums_pitch_;
    tile.alpha = adds ? static_cast<T>(p_.alpha) : 1;
    tile.beta = static_cast<T>(p_.beta);
    const auto rows_of = [&](const S* addend, const Strides& strides) -> const T* {
      if (!adds || addend == nullptr) return nullptr;
      return reinterpret_cast<const T*>(addend) + (rows_.first + rows.first) * strides[kM] + columns_.first +
             columns.first;
    };
    tile.c = rows_of(operands_.c, p_.c);
    tile.c_pitch = p_.c[kM];
    tile.r = rows_of(operands_.r, p_.r);
    tile.r_pitch = p_.r[kM];
    tile.relu = direct && last && setup_.relu;
    multiply_tile(tile, rows.count, columns.count);
    if (direct) return;
    for (int64_t i = 0; i < rows.count && !adds; ++i) {
      T* row = buffer + i * pitch;
      if (run.first > 0 && !whole) add_to(row, sums_ + place + i * sums_pitch_, columns.count);
      if (!last) std::copy_n(row, columns.count, sums_ + place + i * sums_pitch_);
      if (last)
        scale_and_add(p_, operands_, rows_.first + rows.first + i, columns_.first + columns.first, row, columns.count);
    }
    if (!last) return;
    if (setup_.activation) setup_.activation->apply(buffer, rows.count * pitch, activation_scratch_);
    for (int64_t i = 0; i < rows.count; ++i) {
      store_row(p_, operands_, rows_.first + rows.first + i, columns_.first + columns.first, buffer + i * pitch,
                columns.count);
    }
  }

  const Setup& setup_;
  const gemm::Problem& p_;
  const gemm::Blocking& blocking_;
  Operands<S> operands_;
  const T* packed_b_;  // all of B as [run of k][panel], or null
  const Panels* quantized_b_;
  Range rows_;
  Range columns_;
  bool sums_in_output_;
  bool kernel_adds_;  // the microkernel can read c and r
  T* a_;              // the task's rows for one run of k
  T* b_;              // one block, when B is not packed already
  T* sums_;           // between runs of k
  int64_t sums_pitch_;
  void* activation_scratch_;
};

// Vectors run along y's rows. An image with its channels first has its pixels side by side, so they become the columns.
bool is_better_transposed(const gemm::Problem& p, int64_t tile_columns) {
  if (p.y[kM] != 1 || p.m < 2 * tile_columns) return false;
  return p.patches ? p.patches->geometry.axes.back().step == 1 : p.a[kM] == 1 && p.y[kN] != 1;
}

template <class S>
class PackedGemm final : public CpuKernel {
  using T = Wide<S>;
  static constexpr int64_t kWidth = kTileColumns<T>;

 public:
  PackedGemm(const gemm::Problem& p, bool transposed, const CpuKernelInfo& info)
      : transposed_(transposed),
        packs_once_(info.derived["packOnce"].truthy() && !transposed),
        setup_{p, choose_blocking(p, {kTileRows, kWidth, kMaxDepth<T>, sizeof(T)}, info.threads, packs_once_),
               activation_of<T>(p, info), std::nullopt,
               p.activation && p.activation->steps.size() == 1 && p.activation->steps[0].op == "relu"},
        b_batch_(p.batch),
        packed_strides_(p.batch) {
    if (p.k == 0) fail("the packed GEMM needs k > 0");
    if (p.patches && transposed) setup_.patches_of_b.emplace(*p.patches);
    if (p.patches && !transposed) setup_.patches.emplace(*p.patches);
    // Weights may lie at any address, which only the loaders can read.
    if (transposed) setup_.blocking.packs_a = true;
    // The key has all that the packed layout depends on.
    key_ = formatted("gemm {} {} {} {} {} {}", p.k, p.n, p.b[kK], p.b[kN], setup_.blocking.depth, kWidth);
    for (size_t axis = 0; axis < p.batch.rank(); ++axis) {
      const int64_t stride = p.b[gemm::kBatch + axis];
      if (stride == 0) b_batch_[axis] = 1;
      if (stride != 0) key_ += formatted(" {} {}", p.batch[axis], stride);
    }
    packed_strides_ = broadcast_strides(b_batch_, dense_strides(b_batch_), p.batch);
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const gemm::Problem& p = setup_.problem;
    const T* packed = packs_once_ ? pack_whole(static_cast<const S*>(inputs[1].data), context) : nullptr;
    const int64_t tasks = setup_.blocking.row_tasks * setup_.blocking.column_tasks;
    context.parallel_for(p.batch.count() * tasks, [&](size_t index) {
      const int64_t matrix = static_cast<int64_t>(index) / tasks;
      const T* b = packed != nullptr ? packed + offset_at(p.batch, packed_strides_, matrix) * packed_size() : nullptr;
      Task<S>(setup_, {p, inputs, outputs, matrix, transposed_}, b, nullptr, static_cast<int64_t>(index) % tasks,
              context)
          .run();
    });
  }

 private:
  // Of one matrix.
  int64_t packed_size() const { return setup_.problem.k * round_up(setup_.problem.n, kWidth); }

  const T* pack_whole(const S* b, CpuContext& context) const {
    const gemm::Problem& p = setup_.problem;
    const gemm::Blocking& blocking = setup_.blocking;
    const auto fill = [&](void* memory) {
      const Shape blocks{b_batch_.count(), ceil_div(p.k, blocking.depth), ceil_div(p.n, blocking.block_columns)};
      context.parallel_for(blocks.count(), [&](size_t index) {
        const Shape at = position_at(blocks, static_cast<int64_t>(index));
        const int64_t k = at[1] * blocking.depth;
        const int64_t j = at[2] * blocking.block_columns;
        const int64_t depth = std::min(blocking.depth, p.k - k);
        const Matrix<S> source{b + offset_at(b_batch_, axes_of(p.b, gemm::kBatch, p.b.rank()), at[0]), p.b[kK],
                               p.b[kN]};
        pack_panels(source.from(k, j), depth, std::min(blocking.block_columns, p.n - j),
                    static_cast<T*>(memory) + at[0] * packed_size() + k * round_up(p.n, kWidth) + j * depth);
      });
    };
    return static_cast<const T*>(
        context.packed(1, key_, b_batch_.count() * packed_size() * sizeof(T), std::cref(fill)));
  }

  bool transposed_;
  bool packs_once_;
  Setup setup_;
  Shape b_batch_;           // with 1 where b is broadcast
  Strides packed_strides_;  // along the batch, in matrices
  std::string key_;
};

template <class S>
class QuantizedGemm final : public CpuKernel {
 public:
  QuantizedGemm(const gemm::Problem& p, const CpuKernelInfo& info) : format_(info), setup_{p, {}, {}, {}, false} {
    if (p.k == 0) fail("the packed GEMM needs k > 0");
    // Few rows use a block too briefly to pay for its way to the L2 cache and back, so theirs fits the L1 cache.
    const bool few = p.m <= 2 * kTileRows;
    const int64_t depth = few ? (16 << 10) / (kPanelColumns * int64_t{sizeof(float)}) : kMaxDepth<float>;
    // Dequantizing a block costs about as much as fetching a packed one.
    setup_.blocking = choose_blocking(p, {kTileRows, kPanelColumns, depth, sizeof(float)}, info.threads, true);
    if (few) setup_.blocking.block_columns = kPanelColumns;
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    Panels panels(format_, inputs, context);
    panels.make_all();
    const std::array views{inputs[0], View(), setup_.problem.has_c ? inputs[NBitsProblem::kBias] : View(), View()};
    const Operands<S> operands(setup_.problem, views, outputs, 0);
    context.parallel_for(setup_.blocking.row_tasks * setup_.blocking.column_tasks, [&](size_t index) {
      Task<S>(setup_, operands, nullptr, &panels, static_cast<int64_t>(index), context).run();
    });
  }

 private:
  PanelFormat format_;
  Setup setup_;
};

std::unique_ptr<CpuKernel> make_packed_gemm(const CpuKernelInfo& info) {
  const gemm::Problem problem = problem_of(info);
  return visit_float(problem.dtype, [&]<class S>(S) -> std::unique_ptr<CpuKernel> {
    if constexpr (!std::is_same_v<S, double>) {
      if (info.derived["problem"]["bits"].is_defined()) return std::make_unique<QuantizedGemm<S>>(problem, info);
    }
    const bool transposed = is_better_transposed(problem, kTileColumns<Wide<S>>);
    return std::make_unique<PackedGemm<S>>(transposed ? problem.transposed() : problem, transposed, info);
  });
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("gemm.packed", make_packed_gemm)
#endif
