// A call's operands on the CPU, and the way from sums to results.
#if defined(KERNELRY_GEMM_EPILOGUE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_EPILOGUE_INL_H
#undef KERNELRY_GEMM_EPILOGUE_INL_H
#else
#define KERNELRY_GEMM_EPILOGUE_INL_H
#endif

#include "core/text.h"
#include "cpu/convert-inl.h"
#include "gemm/problem.h"
#include "kernelry/cpu_kernel.h"
#include "map/cpu_program.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

using gemm::kK;
using gemm::kM;
using gemm::kN;

inline gemm::Problem problem_of(const CpuKernelInfo& info) {
  const gemm::Problem problem = gemm::Problem::from_value(info.derived["problem"]);
  if (info.outputs[0].dtype != problem.dtype ||
      info.outputs[0].shape.count() != problem.batch.count() * problem.m * problem.n) {
    fail("a product's output must have its inputs' type and m·n elements in each matrix");
  }
  return problem;
}

// Of one matrix of the batch.
template <class S>
struct Operands {
  Operands(const gemm::Problem& p, std::span<const View> inputs, std::span<const MutableView> outputs, int64_t matrix,
           bool transposed = false)
      : a(static_cast<const S*>(inputs[transposed ? 1 : 0].data) + (p.k > 0 ? p.start_of(p.a, matrix) : 0)),
        b(static_cast<const S*>(inputs[transposed ? 0 : 1].data) + (p.k > 0 ? p.start_of(p.b, matrix) : 0)),
        c(p.has_c ? static_cast<const S*>(inputs[2].data) + p.start_of(p.c, matrix) : nullptr),
        r(p.has_r ? static_cast<const S*>(inputs[3].data) + p.start_of(p.r, matrix) : nullptr),
        y(static_cast<S*>(outputs[0].data) + p.start_of(p.y, matrix)) {}

  const S* a;
  const S* b;
  const S* c;
  const S* r;
  S* y;
};

// sums = alpha · sums + beta · addend, for an addend whose elements lie `step` apart.
template <class S, class T>
void blend(T* sums, int64_t count, T alpha, const S* addend, int64_t step, T beta) {
  constexpr int64_t kRun = 64;
  T wide[kRun];
  for (int64_t done = 0; done < count; done += kRun, sums += kRun) {
    const int64_t length = std::min(kRun, count - done);
    widen(addend + done * step, step, length, wide);
    for_vectors<T>(length, [&](auto d, int64_t i) HWY_ATTR {
      const auto more = hn::Mul(hn::LoadU(d, wide + i), hn::Set(d, beta));
      hn::StoreU(hn::MulAdd(hn::LoadU(d, sums + i), hn::Set(d, alpha), more), d, sums + i);
    });
  }
}

// All that comes before the activation, in place, for `count` sums from (row, column).
template <class S, class T>
void scale_and_add(const gemm::Problem& p, const Operands<S>& operands, int64_t row, int64_t column, T* sums,
                   int64_t count) {
  const auto alpha = static_cast<T>(p.alpha);
  if (p.has_c) {
    blend(sums, count, alpha, operands.c + (row * p.c[kM] + column * p.c[kN]), p.c[kN], static_cast<T>(p.beta));
  } else if (alpha != 1) {
    scale_by(sums, alpha, count);
  }
  if (p.has_r) blend(sums, count, T{1}, operands.r + (row * p.r[kM] + column * p.r[kN]), p.r[kN], T{1});
}

template <class S>
HWY_INLINE void store_row(const gemm::Problem& p, const Operands<S>& operands, int64_t row, int64_t column,
                          const Wide<S>* results, int64_t count) {
  narrow(results, count, operands.y + (row * p.y[kM] + column * p.y[kN]), p.y[kN]);
}

template <class T>
std::optional<map::Program> activation_of(const gemm::Problem& problem, const CpuKernelInfo& info) {
  if (!problem.activation) return std::nullopt;
  return map::Program(*problem.activation, dtype_of<T>, info.isa);
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
