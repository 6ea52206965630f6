// The CPU's GEMM for a few rows. Memory bounds it, so B is read once, as it lies, and nothing is packed.
// Tasks take ranges of columns. Where B is contiguous along n, narrow ranges would be slow to read, so k is split
// too; into parts that depend on k alone, so that the order of each sum does not depend on the threads.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_stream.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "core/host_buffer.h"
#include "core/types.h"
#include "cpu/vector_kernel.h"
#include "gemm/cpu_blocking.h"
#include "gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using gemm::Range;

constexpr int64_t kGroupRows = 8;      // of the output, that share one pass over B
constexpr int64_t kRun = 2048;         // of k, for which those rows of A are widened at a time
constexpr int64_t kMaxColumns = 4096;  // of a task
constexpr int64_t kMaxParts = 16;
constexpr int64_t kPitch = kRun + 16;

#define KERNELRY_UNROLLED _Pragma("GCC unroll 8")

// A few rows of A, and the sums that they go into.
template <class T>
struct Group {
  const T* a;  // [rows][kPitch]
  T* sums;     // [rows][sums_pitch]
  int64_t sums_pitch;
  int64_t rows;
};

// Adds kDepth rows of B, which is contiguous along n, at one vector of columns.
template <int kDepth, class D, class S, class T>
HWY_INLINE void add_rows_at(D d, const Group<T>& group, int64_t k, const S* b, int64_t pitch, int64_t column) {
  hn::Vec<D> rows[kDepth];
  KERNELRY_UNROLLED for (int r = 0; r < kDepth; ++r) rows[r] = load_wide(d, b + r * pitch + column);
  for (int64_t i = 0; i < group.rows; ++i) {
    const T* a = group.a + i * kPitch + k;
    auto sum = hn::Mul(hn::Set(d, a[0]), rows[0]);
    KERNELRY_UNROLLED for (int r = 1; r < kDepth; ++r) sum = hn::MulAdd(hn::Set(d, a[r]), rows[r], sum);
    T* total = group.sums + i * group.sums_pitch + column;
    hn::StoreU(hn::Add(hn::LoadU(d, total), sum), d, total);
  }
}

template <int kDepth, class S, class T>
HWY_NOINLINE void add_rows(const Group<T> group, int64_t k, const S* b, int64_t pitch, int64_t columns) {
  int64_t j = 0;
  for (; j + kLanes<T> <= columns; j += kLanes<T>) add_rows_at<kDepth>(hn::ScalableTag<T>(), group, k, b, pitch, j);
  for (; j < columns; ++j) add_rows_at<kDepth>(hn::CappedTag<T, 1>(), group, k, b, pitch, j);
}

// Adds the dot products of kRows rows of A and kColumns columns of B, which is contiguous along k.
template <int kRows, int kColumns, class S, class T>
HWY_NOINLINE void add_dots(const Group<T>& group, int64_t row, int64_t column, const S* b, int64_t pitch,
                           int64_t depth) {
  const hn::ScalableTag<T> d;
  const T* a = group.a + row * kPitch;
  hn::Vec<decltype(d)> dots[kRows][kColumns];
  KERNELRY_UNROLLED for (auto& dots_of_row : dots) {
    KERNELRY_UNROLLED for (auto& dot : dots_of_row) dot = hn::Zero(d);
  }
  const int64_t whole = depth - depth % kLanes<T>;
  for (int64_t k = 0; k < whole; k += kLanes<T>) {
    KERNELRY_UNROLLED for (int j = 0; j < kColumns; ++j) {
      const auto values = load_wide(d, b + j * pitch + k);
      KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) dots[i][j] =
          hn::MulAdd(hn::Load(d, a + i * kPitch + k), values, dots[i][j]);
    }
  }
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
    KERNELRY_UNROLLED for (int j = 0; j < kColumns; ++j) {
      T dot = hn::GetLane(hn::SumOfLanes(d, dots[i][j]));
      for (int64_t k = whole; k < depth; ++k)
        dot += a[i * kPitch + k] * hn::GetLane(load_wide(hn::CappedTag<T, 1>(), b + j * pitch + k));
      group.sums[(row + i) * group.sums_pitch + column + j] += dot;
    }
  }
}

template <int kColumns, class S, class T>
HWY_INLINE void add_columns(const Group<T>& group, int64_t column, const S* b, int64_t pitch, int64_t depth) {
  int64_t i = 0;
  for (; i + 2 <= group.rows; i += 2) add_dots<2, kColumns>(group, i, column, b, pitch, depth);
  if (i < group.rows) add_dots<1, kColumns>(group, i, column, b, pitch, depth);
}

#undef KERNELRY_UNROLLED

template <class S>
class StreamGemm final : public CpuKernel {
  using T = Wide<S>;
  static constexpr int64_t kUnit = 16;  // columns: whole vectors, and whole cache lines of sums

 public:
  StreamGemm(const gemm::Problem& problem, const CpuKernelInfo& info)
      : p_(problem), along_k_(info.derived["problem"]["bAlong"] == "k"), activation_(activation_of<T>(problem, info)) {
    if (p_.patches) fail("the streaming GEMM takes no patches");
    if (p_.k > 0 && p_.b[along_k_ ? kK : kN] != 1) fail("the streaming GEMM needs a contiguous axis in b");
    parts_ = along_k_ ? 1 : std::clamp<int64_t>(p_.k / 256, 1, kMaxParts);
    // Several tasks for each thread even out their speeds, but less than some 4 µs of work does not pay for one.
    const double work = static_cast<double>(p_.n) * static_cast<double>(p_.k + 1) * static_cast<double>(p_.m + 1);
    const auto tasks =
        static_cast<int64_t>(std::clamp(work / 65536, 1.0, info.threads == 1 ? 1.0 : 8.0 * info.threads));
    ranges_ = std::min(std::max(ceil_div(p_.n, kMaxColumns), tasks / parts_), ceil_div(p_.n, kUnit));
    parallel_ = tasks > 1;
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    for (int64_t matrix = 0, count = p_.batch.count(); matrix < count; ++matrix)
      run({p_, inputs, outputs, matrix}, context);
  }

 private:
  void run(const Operands<S>& operands, CpuContext& context) const {
    // Not a power of two, which would alias in the cache.
    const int64_t pitch = round_up(p_.n, 16) + 16;
    const int64_t part_size = std::min(kGroupRows, p_.m) * pitch;
    alignas(64) T few[256];  // which spare a tiny call an allocation
    const HostBuffer many =
        parts_ * part_size > std::ssize(few) ? HostBuffer(parts_ * part_size * sizeof(T)) : HostBuffer();
    T* sums = many.size() > 0 ? static_cast<T*>(many.data()) : few;
    for (int64_t first = 0; first < p_.m; first += kGroupRows) {
      const Range rows{first, std::min(kGroupRows, p_.m - first)};
      each(ranges_ * parts_, context, [&](int64_t task) {
        const Range columns = gemm::part_of(p_.n, kUnit, ranges_, task % ranges_);
        const Group<T> group{nullptr, sums + task / ranges_ * part_size + columns.first, pitch, rows.count};
        multiply(operands, group, rows, columns, gemm::part_of(p_.k, 8, parts_, task / ranges_), context);
        if (parts_ == 1) finish(operands, group.sums, pitch, part_size, rows, columns, context);
      });
      if (parts_ == 1) continue;
      each(ranges_, context, [&](int64_t task) {
        const Range columns = gemm::part_of(p_.n, kUnit, ranges_, task);
        finish(operands, sums + columns.first, pitch, part_size, rows, columns, context);
      });
    }
  }

  template <class Work>
  void each(int64_t count, CpuContext& context, const Work& work) const {
    if (parallel_) return context.parallel_for(count, [&](size_t task) { work(static_cast<int64_t>(task)); });
    for (int64_t task = 0; task < count; ++task) work(task);
  }

  void multiply(const Operands<S>& operands, Group<T> group, Range rows, Range columns, Range part,
                CpuContext& context) const {
    T* a = static_cast<T*>(context.scratch(rows.count * kPitch * sizeof(T)));
    group.a = a;
    for (int64_t i = 0; i < rows.count; ++i) std::fill_n(group.sums + i * group.sums_pitch, columns.count, T{0});
    for (int64_t k = part.first; k < part.first + part.count; k += kRun) {
      if (k > part.first) check_cancellation();
      const int64_t depth = std::min(kRun, part.first + part.count - k);
      for (int64_t i = 0; i < rows.count; ++i) {
        widen(operands.a + (rows.first + i) * p_.a[kM] + k * p_.a[kK], p_.a[kK], depth, a + i * kPitch);
      }
      add_run(group, operands.b + k * p_.b[kK] + columns.first * p_.b[kN], depth, columns.count);
    }
  }

  void finish(const Operands<S>& operands, T* sums, int64_t pitch, int64_t part_size, Range rows, Range columns,
              CpuContext& context) const {
    for (int64_t i = 0; i < rows.count; ++i, sums += pitch) {
      for (int64_t part = 1; part < parts_; ++part) add_to(sums, sums + part * part_size, columns.count);
      scale_and_add(p_, operands, rows.first + i, columns.first, sums, columns.count);
      if (activation_) activation_->apply(sums, columns.count, context.scratch(activation_->scratch_bytes()));
      store_row(p_, operands, rows.first + i, columns.first, sums, columns.count);
    }
  }

  // Several rows or columns of B at once, because one stream of addresses does not fill the memory's queue.
  void add_run(const Group<T>& group, const S* b, int64_t depth, int64_t columns) const {
    const int64_t pitch = p_.b[along_k_ ? kN : kK];
    int64_t done = 0;
    if (along_k_) {
      for (; done + 4 <= columns; done += 4) add_columns<4>(group, done, b + done * pitch, pitch, depth);
      for (; done < columns; ++done) add_columns<1>(group, done, b + done * pitch, pitch, depth);
    } else {
      for (; done + 8 <= depth; done += 8) add_rows<8>(group, done, b + done * pitch, pitch, columns);
      for (; done < depth; ++done) add_rows<1>(group, done, b + done * pitch, pitch, columns);
    }
  }

  gemm::Problem p_;
  bool along_k_;
  std::optional<map::Program> activation_;
  int64_t parts_;   // of k
  int64_t ranges_;  // of columns
  bool parallel_;
};

std::unique_ptr<CpuKernel> make_stream_gemm(const CpuKernelInfo& info) {
  const gemm::Problem problem = problem_of(info);
  return visit_float(problem.dtype, [&]<class S>(S) -> std::unique_ptr<CpuKernel> {
    return std::make_unique<StreamGemm<S>>(problem, info);
  });
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("gemm.stream", make_stream_gemm)
#endif
