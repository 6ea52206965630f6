// The CPU's GEMM for a few rows. Memory bounds it, so B is read once, as it lies, and nothing is packed.
// Threads share out the columns; each sum is taken by one of them, in an order that depends on k alone.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_stream.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/copy.h"
#include "cpu/isa.h"
#include "cpu/kernel_registry.h"
#include "gemm/cpu_blocking.h"
#include "gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using gemm::Range;

constexpr int64_t kGroupRows = 8;     // of the output, that share one pass over B
constexpr int64_t kRun = 2048;        // of k, for which those rows of A are widened at a time
constexpr int64_t kMaxColumns = 4096;  // of a task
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
HWY_NOINLINE void add_dots(const Group<T>& group, int64_t row, int64_t column, const S* b, int64_t pitch, int64_t depth) {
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
      KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) dots[i][j] = hn::MulAdd(hn::Load(d, a + i * kPitch + k), values, dots[i][j]);
    }
  }
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
    KERNELRY_UNROLLED for (int j = 0; j < kColumns; ++j) {
      T dot = hn::GetLane(hn::SumOfLanes(d, dots[i][j]));
      for (int64_t k = whole; k < depth; ++k) dot += a[i * kPitch + k] * hn::GetLane(load_wide(hn::CappedTag<T, 1>(), b + j * pitch + k));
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
  static constexpr int64_t kUnit = 64;  // columns: whole vectors and whole cache lines

 public:
  StreamGemm(const gemm::Problem& problem, const CpuKernelInfo& info)
      : p_(problem), along_k_(info.derived["problem"]["bAlong"] == "k") {
    if (p_.k > 0 && p_.b[along_k_ ? kK : kN] != 1) fail("the streaming GEMM needs a contiguous axis in b");
    // Less than some 4 µs of work does not pay for another thread.
    const double work = static_cast<double>(p_.n) * static_cast<double>(p_.k + 1) * static_cast<double>(p_.m + 1);
    const auto threads = static_cast<int64_t>(std::clamp(work / 65536, 1.0, static_cast<double>(info.threads)));
    tasks_ = std::min(round_up(ceil_div(p_.n, kMaxColumns), threads), ceil_div(p_.n, kUnit));
  }

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const Operands<S> operands(inputs, outputs);
    context.parallel_for(tasks_, [&](size_t task) {
      const Range columns = gemm::part_of(p_.n, kUnit, tasks_, static_cast<int64_t>(task));
      for (int64_t i = 0; i < p_.m; i += kGroupRows) multiply(operands, {i, std::min(kGroupRows, p_.m - i)}, columns, context);
    });
  }

 private:
  void multiply(const Operands<S>& operands, Range rows, Range columns, CpuContext& context) const {
    const int64_t sums_pitch = round_up(columns.count, 16) + 16;  // not a power of two, which would alias in the cache
    T* a = static_cast<T*>(context.scratch(rows.count * (kPitch + sums_pitch) * sizeof(T)));
    const Group<T> group{a, a + rows.count * kPitch, sums_pitch, rows.count};
    std::fill_n(group.sums, rows.count * sums_pitch, T{0});
    for (int64_t k = 0; k < p_.k; k += kRun) {
      const int64_t depth = std::min(kRun, p_.k - k);
      for (int64_t i = 0; i < rows.count; ++i) {
        widen(operands.a + (rows.first + i) * p_.a[kM] + k * p_.a[kK], p_.a[kK], depth, a + i * kPitch);
      }
      add_run(group, operands.b + k * p_.b[kK] + columns.first * p_.b[kN], depth, columns.count);
    }
    for (int64_t i = 0; i < rows.count; ++i) {
      finish_row(p_, operands, rows.first + i, columns.first, group.sums + i * sums_pitch, columns.count);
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
  int64_t tasks_;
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
namespace kernelry {
namespace {
HWY_EXPORT(make_stream_gemm);
const cpu::BuiltinKernel kStream("gemm.stream", [](const CpuKernelInfo& info) {
  return cpu::for_target(HWY_DISPATCH_TABLE(make_stream_gemm), info.isa)(info);
});
}  // namespace
}  // namespace kernelry
#endif
