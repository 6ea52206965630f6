// The reduce family's problem: y[i] = scale · Σ x[kept i, summed j], with y dense.
#pragma once

#include "kernelry/value.h"

namespace kernelry::reduce {

// Some axes of x, merged where they can be.
struct Axes {
  Shape shape;
  Strides strides;
};

struct Problem {
  Axes kept;
  Axes summed;
  double scale = 1;

  // Whether neighbouring outputs read neighbouring elements.
  bool across() const { return kept.strides.back() == 1 && kept.shape.back() > 1; }

  // From the result of the manifest function reduceProblem(tensor, axes, keepdims, mean).
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::reduce
