// The problem of products of bytes: sums = (a − its zero points) · (b − its zero points), exact in 32 bits. As y is
//   int32:    y = sums
//   float32:  y = sums · b_scale + bias
//   bytes:    y = (sums + bias) · (a_scale · b_scale / y_scale), rounded to even, plus y_zero, and saturated.
#pragma once

#include <optional>

#include "window/geometry.h"

namespace kernelry::quantize {

// Where a tensor has its number for each matrix, row and column. K is along the columns of a and the rows of b.
struct Access {
  Value tensor;  // as manifests see it; undefined if it is absent
  Strides batch = {};
  int64_t row = 0;
  int64_t column = 0;

  bool present() const { return tensor.is_defined(); }
  DType dtype() const { return dtype_named(tensor["dtype"].as_string()); }
};

struct Product {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Shape batch;
  Access a, b, y, a_zero, b_zero, a_scale, b_scale, y_scale, y_zero, bias;

  // Of a convolution, whose batch is its images and groups. A row of a is then the patch of an output pixel, and
  // a.column leads to the next channel. b's rows are in the order (channel, tap).
  std::optional<window::Geometry> geometry;
  // Each column has a channel of a to itself, and there is one group.
  bool depthwise = false;

  // Gives the tensors that are absent, or have one number, strides along the batch, and joins its axes.
  void simplify();
  Value to_value() const;
  static Product from_value(const Value& value);
};

// Refuses all but one number.
Access single_number(const Value& tensor);

}  // namespace kernelry::quantize
