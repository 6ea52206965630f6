// The scan family's problem: each element of a dense [outer, length, inner] combines with those before it in the
// middle.
#pragma once

#include "kernelry/value.h"

namespace kernelry::scan {

enum class Op : uint8_t { sum, product, log_sum_exp };

struct Problem {
  Op op = Op::sum;
  int64_t outer = 1;
  int64_t length = 0;
  int64_t inner = 1;
  bool reverse = false;    // whether the scan starts at the back
  bool exclusive = false;  // whether an element is left out of its own result

  // From the result of scanProblem(tensor, axis, op, attrs).
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::scan
