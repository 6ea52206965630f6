// The gemm family's problem: y[m, n] = alpha · Σ a[m, k] · b[k, n] + beta · c[m, n], with y dense.
#pragma once

#include "kernelry/dtype.h"
#include "kernelry/value.h"

namespace kernelry::gemm {

// The axes of the space that the problem walks.
inline constexpr size_t kM = 0;
inline constexpr size_t kN = 1;
inline constexpr size_t kK = 2;

// Kernels find a, b and c at the inputs 0, 1 and 2.
struct Problem {
  DType dtype = DType::float32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  // Strides along (m, n, k), zero where the operand lacks the axis. A transpose is just other strides.
  Strides a;
  Strides b;
  Strides c;
  bool has_c = false;
  double alpha = 1;
  double beta = 1;

  Value to_value() const;
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::gemm
