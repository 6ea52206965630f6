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

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

using gemm::kK;
using gemm::kM;
using gemm::kN;

inline gemm::Problem problem_of(const CpuKernelInfo& info) {
  const gemm::Problem problem = gemm::Problem::from_value(info.derived["problem"]);
  if (info.outputs[0].dtype != problem.dtype || info.outputs[0].shape.count() != problem.m * problem.n) {
    fail("a product's output must have its inputs' type and m·n elements");
  }
  return problem;
}

template <class S>
struct Operands {
  Operands(std::span<const View> inputs, std::span<const MutableView> outputs)
      : a(static_cast<const S*>(inputs[0].data)),
        b(static_cast<const S*>(inputs[1].data)),
        c(inputs.size() > 2 ? static_cast<const S*>(inputs[2].data) : nullptr),
        y(static_cast<S*>(outputs[0].data)) {}

  const S* a;
  const S* b;
  const S* c;
  S* y;
};

template <class T>
HWY_INLINE void add_to(T* sums, const T* more, int64_t count) {
  const hn::ScalableTag<T> d;
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>)
    hn::StoreU(hn::Add(hn::LoadU(d, sums + i), hn::LoadU(d, more + i)), d, sums + i);
  for (; i < count; ++i) sums[i] += more[i];
}

template <class D, class S>
HWY_INLINE void finish_vector(D d, const gemm::Problem& problem, const Wide<S>* sums, const S* c, S* y) {
  using T = Wide<S>;
  const auto alpha = hn::Set(d, static_cast<T>(problem.alpha));
  if (c == nullptr) return store_narrow(hn::Mul(hn::LoadU(d, sums), alpha), d, y);
  const auto bias = hn::Mul(load_wide(d, c), hn::Set(d, static_cast<T>(problem.beta)));
  store_narrow(hn::MulAdd(hn::LoadU(d, sums), alpha, bias), d, y);
}

// Writes alpha · sums + beta · c to `count` elements of y from (row, column).
template <class S>
void finish_row(const gemm::Problem& problem, const Operands<S>& operands, int64_t row, int64_t column,
                const Wide<S>* sums, int64_t count) {
  using T = Wide<S>;
  const int64_t step = problem.c[kN];
  const S* c = problem.has_c ? operands.c + row * problem.c[kM] + column * step : nullptr;
  S* y = operands.y + row * problem.n + column;
  int64_t i = 0;
  for (; i + kLanes<T> <= count; i += kLanes<T>) {
    const S* bias = c != nullptr ? c + i * step : nullptr;
    S gathered[kLanes<T>];
    if (c != nullptr && step != 1) {
      for (int64_t lane = 0; lane < kLanes<T>; ++lane) gathered[lane] = bias[lane * step];
      bias = gathered;
    }
    finish_vector(hn::ScalableTag<T>(), problem, sums + i, bias, y + i);
  }
  for (; i < count; ++i)
    finish_vector(hn::CappedTag<T, 1>(), problem, sums + i, c != nullptr ? c + i * step : nullptr, y + i);
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
