// The normalize family's problem: each row of a dense x is centred and scaled by statistics of its own.
#pragma once

#include "kernelry/value.h"

namespace kernelry::normalize {

// An input that broadcasts to x.
struct Broadcast {
  int64_t port = -1;  // none
  Shape rows;         // x's outer axes, merged
  Strides row_strides;
  Shape columns;  // its normalized axes, merged
  Strides column_strides;

  bool present() const { return port >= 0; }
};

// With s = x + skip + bias, y is softmax(s), or (s - mean) / √(variance + epsilon) · scale + shift.
// Kernels find x at the input 0 and y at the output 0.
struct Problem {
  std::string kind;  // "layer", "rms", whose mean counts as 0, or "softmax"
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t step = 1;  // between a row's elements; that many rows are interleaved
  double epsilon = 0;
  Broadcast skip;
  Broadcast bias;
  Broadcast scale;
  Broadcast shift;
  // The ports of the optional outputs that are wanted, or else -1.
  int64_t mean = -1;
  int64_t inverse_deviation = -1;
  int64_t sum = -1;

  int64_t start_of(int64_t row) const { return row / step * step * columns + row % step; }

  // From the result of the manifest function normalizeProblem(kind, x, axis, ...).
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::normalize
