// The normalize family's problem: each row of x is centred and scaled by statistics of its own. x has no gaps, its axes
// are taken in the order in which they lie, and y lies as x does.
#pragma once

#include "kernelry/value.h"

namespace kernelry::normalize {

// An input that broadcasts to x.
struct Broadcast {
  int64_t port = -1;  // none
  Shape rows;         // x's other axes, merged
  Strides row_strides;
  Shape columns;  // its normalized axes, merged
  Strides column_strides;

  bool present() const { return port >= 0; }
  bool varies() const { return present() && row_strides != Strides{0}; }  // from row to row
};

// What is made of s = x + skip + bias. The norms are then multiplied by scale, and shift is added.
enum class Kind : uint8_t {
  softmax,
  log_softmax,
  hardmax,
  layer,      // (s - mean) / √(variance + epsilon)
  deviation,  // (s - mean) / (√variance + epsilon)
  rms,        // s / √(mean(s²) + epsilon)
  l1,         // s / Σ|s|, or 0
  l2,         // s / √Σs², or 0
};

// Kernels find x at the input 0 and y at the output 0.
struct Problem {
  Kind kind = Kind::softmax;
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t step = 1;  // between a row's elements; that many rows are interleaved
  double epsilon = 0;
  Broadcast skip;
  Broadcast bias;
  Broadcast scale;
  Broadcast shift;
  Broadcast gate;
  // "silu", "sigmoid" or none. With a gate, its activation multiplies a norm's result; else that result is activated.
  std::string activation;
  // The ports of the optional outputs that are wanted, or else -1.
  int64_t mean = -1;
  int64_t inverse_deviation = -1;
  int64_t sum = -1;

  bool is_norm() const { return kind > Kind::hardmax; }
  bool centred() const { return kind == Kind::layer || kind == Kind::deviation; }
  int64_t start_of(int64_t row) const { return row / step * step * columns + row % step; }

  // From the result of the manifest function normalizeProblem().
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::normalize
