// The map family's problem: a formula over inputs that broadcast to one dense output.
#pragma once

#include "kernelry/dtype.h"
#include "map/formula.h"

namespace kernelry::map {

struct Problem {
  DType dtype = DType::float32;
  Shape shape;                   // the output's, with the axes merged that all inputs walk as one
  std::vector<Strides> strides;  // of each input that is present, over that shape
  Formula formula;

  // From the result of the manifest function mapProblem(inputs, formula).
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::map
