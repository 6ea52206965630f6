// kernelry.Attention's problem: y = softmax(scale · q · kᵀ + mask) · v, as two products over one batch.
// The operators that know of heads have heads.h.
#pragma once

#include "gemm/problem.h"

namespace kernelry::attention {

// Kernels find q, kᵀ, v and the mask at the inputs 0 to 3.
struct Problem {
  gemm::Problem scores;  // a is q, b is kᵀ, c is the mask, and alpha the scale
  gemm::Problem mix;     // b is v
  bool zero_undefined;   // a row whose softmax is NaN, as when all of it is masked, gives zeros

  // From the result of the manifest function attentionProblem(tensors, attrs).
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::attention
