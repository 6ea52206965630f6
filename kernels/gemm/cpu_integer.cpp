// The CPU's product of integers. They wrap, so signed ones are computed as unsigned. A task owns some rows of a strip
// of columns, whose part of B it packs a run of k at a time.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_integer.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "cpu/vector_kernel.h"
#include "gemm/cpu_blocking.h"
#include "gemm/epilogue-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using gemm::Range;

#define KERNELRY_UNROLLED _Pragma("GCC unroll 8")

template <class U>
class IntegerGemm final : public CpuKernel {
  static constexpr int kRows = 4;
  static constexpr int kVectors = 2;
  static constexpr int64_t kWidth = kVectors * kLanes<U>;
  static constexpr int64_t kTaskRows = 256;
  static constexpr int64_t kDepth = 128;

 public:
  explicit IntegerGemm(const CpuKernelInfo& info)
      : p_(problem_of(info)), tasks_{p_.batch.count(), ceil_div(p_.m, kTaskRows), ceil_div(p_.n, kWidth)} {}

  bool takes_strided(size_t /*input*/) const override { return true; }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    context.parallel_for(tasks_.count(), [&](size_t task) {
      const Shape at = position_at(tasks_, static_cast<int64_t>(task));
      run({p_, inputs, outputs, at[0]}, gemm::part_of(p_.m, kRows, tasks_[1], at[1]),
          gemm::part_of(p_.n, kWidth, tasks_[2], at[2]),
          static_cast<U*>(context.scratch((kDepth + kTaskRows) * kWidth * sizeof(U))));
    });
  }

 private:
  void run(const Operands<U>& operands, Range rows, Range columns, U* panel) const {
    U* sums = panel + kDepth * kWidth;
    std::fill_n(sums, round_up(rows.count, kRows) * kWidth, U{0});
    if (columns.count < kWidth) std::fill_n(panel, std::min(kDepth, p_.k) * kWidth, U{0});
    for (int64_t first = 0; first < p_.k; first += kDepth) {
      const int64_t depth = std::min(kDepth, p_.k - first);
      for (int64_t k = 0; k < depth; ++k)
        pack(operands.b + (first + k) * p_.b[kK] + columns.first * p_.b[kN], columns.count, panel + k * kWidth);
      for (int64_t i = 0; i < rows.count; i += kRows) {
        add_tile(operands.a + (rows.first + i) * p_.a[kM] + first * p_.a[kK], rows.count - i, panel, depth,
                 sums + i * kWidth);
      }
    }
    for (int64_t i = 0; i < rows.count; ++i) store(operands, rows.first + i, columns, sums + i * kWidth);
  }

  // B may lie at any address.
  void pack(const U* from, int64_t count, U* to) const {
    const int64_t step = p_.b[kN] * int64_t{sizeof(U)};
    const auto* bytes = reinterpret_cast<const char*>(from);
    if (p_.b[kN] == 1 && count == kWidth) return hwy::CopyBytes<kWidth * sizeof(U)>(bytes, to);
    for (int64_t j = 0; j < count; ++j) hwy::CopyBytes<sizeof(U)>(bytes + j * step, to + j);
  }

  // Rows past `count` repeat the last.
  void add_tile(const U* a, int64_t count, const U* panel, int64_t depth, U* sums) const {
    const hn::ScalableTag<U> d;
    const int64_t step = p_.a[kK];
    const U* rows[kRows];
    hn::Vec<decltype(d)> tile[kRows * kVectors];
    for (int i = 0; i < kRows; ++i) rows[i] = a + std::min<int64_t>(i, count - 1) * p_.a[kM];
    KERNELRY_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) tile[i] = hn::Load(d, sums + i * kLanes<U>);
    for (int64_t k = 0; k < depth; ++k) {
      KERNELRY_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) {
        const auto b = hn::Load(d, panel + k * kWidth + i % kVectors * kLanes<U>);
        tile[i] = hn::Add(tile[i], hn::Mul(hn::Set(d, rows[i / kVectors][k * step]), b));
      }
    }
    KERNELRY_UNROLLED for (int i = 0; i < kRows * kVectors; ++i) hn::Store(tile[i], d, sums + i * kLanes<U>);
  }

  void store(const Operands<U>& operands, int64_t row, Range columns, const U* sums) const {
    const auto whole = [](double factor) { return static_cast<U>(static_cast<int64_t>(factor)); };
    for (int64_t j = columns.first; j < columns.first + columns.count; ++j, ++sums) {
      const U addend = p_.has_c ? whole(p_.beta) * operands.c[row * p_.c[kM] + j * p_.c[kN]] : 0;
      operands.y[row * p_.y[kM] + j * p_.y[kN]] = whole(p_.alpha) * *sums + addend;
    }
  }

  gemm::Problem p_;
  Shape tasks_;  // along the batch, the rows and the columns
};

#undef KERNELRY_UNROLLED

std::unique_ptr<CpuKernel> make_integer_gemm(const CpuKernelInfo& info) {
  if (size_of(info.outputs[0].dtype) == 8) return std::make_unique<IntegerGemm<uint64_t>>(info);
  if (size_of(info.outputs[0].dtype) != 4) fail("the product of integers takes 32 or 64 bits");
  return std::make_unique<IntegerGemm<uint32_t>>(info);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("gemm.integer", make_integer_gemm)
#endif
