// The spread family's problem, the reverse of a sliding window: the tap t of the pixel i is added to the output
// i · stride + t · dilation - pad, if there is one. The pad may be negative.
#pragma once

#include "window/geometry.h"

namespace kernelry::spread {

// Kernels find x, the bias and the weights at the inputs 0 to 2.
struct Problem {
  window::Geometry geometry;
  Shape shape;  // of y, (N, C, ...)
  Strides y;
  Strides x;        // along N, C and the taps; those along the pixels are the geometry's
  Strides weights;  // along C and the taps; empty without weights

  Value to_value() const {
    return Dict{{"geometry", geometry.to_value()}, {"shape", shape}, {"y", y}, {"x", x}, {"weights", weights}};
  }

  static Problem from_value(const Value& value) {
    return {window::Geometry(value["geometry"]), value["shape"].as_shape(), value["y"].as_shape(),
            value["x"].as_shape(), value["weights"].as_shape()};
  }
};

}  // namespace kernelry::spread
