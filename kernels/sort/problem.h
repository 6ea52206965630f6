// The sort family's problem: the k best elements of each row of a dense [outer, length, inner], in order.
// Of equal elements the one with the lower index is better. NaN is greater than every number.
#pragma once

#include "kernelry/dtype.h"
#include "kernelry/value.h"

namespace kernelry::sort {

struct Problem {
  int64_t rows = 0;
  int64_t length = 0;
  int64_t inner = 1;
  int64_t k = 0;
  bool largest = true;

  // Where a row starts in a tensor whose rows have `size` elements.
  int64_t start_of(int64_t row, int64_t size) const { return row / inner * size * inner + row % inner; }

  // From the result of the manifest function topProblem(tensor, axis, k, largest).
  static Problem from_value(const Value& value);
};

// A port or an intermediate, bound with that `width`.
struct Keys {
  std::string name;
  DType dtype;
  int64_t width = 1;
};

// For another family's shaders: the "passes" of top.wgsl.jinja, and the words of their intermediates "ping" and "pong".
// They leave the [rows, k] entries of common/order.wgsl.jinja, whose z is ~index, in the one that "sorted" names.
Value sort_passes(const Problem& problem, const Keys& keys, const Value& device);

}  // namespace kernelry::sort
