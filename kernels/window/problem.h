// The window family's problem: each channel of an image by itself, under a sliding window.
// That is a depthwise convolution, y = activation(Σ x · w + bias + residual).
#pragma once

#include "map/formula.h"
#include "window/geometry.h"

namespace kernelry::window {

// Kernels find x, the weights, the bias and the residual at the inputs 0 to 3. Strides are along (N, C, ...).
struct Problem {
  Geometry geometry;
  Shape shape;  // of y
  Strides x;
  Strides y;
  Strides weights;  // the axes after C are the taps
  std::optional<Strides> bias = {};
  std::optional<Strides> residual = {};
  std::optional<map::Formula> activation = {};

  Value to_value() const;
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::window
