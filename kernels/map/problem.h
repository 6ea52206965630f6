// The map family's problem: a formula over inputs that broadcast to one output.
#pragma once

#include "map/formula.h"

namespace kernelry::map {

// A strided walk over the problem's shape.
struct Walk {
  static constexpr int64_t kCounter = -1;  // a port that is no tensor: each element is its own offset
  int64_t port = 0;
  std::string role;
  DType dtype = DType::int64;
  Strides strides;
  int64_t offset = 0;
};

struct Problem {
  Shape shape;
  std::vector<Walk> inputs;
  Walk output;
  Formula formula;

  // Puts the axes in the order in which the output lies in memory, and merges those that all walk as one.
  void simplify();

  Value to_value() const;
  static Problem from_value(const Value& value);
};

// Over a tensor of the expression name `inputs`.
Walk walk_of(const Value& tensor);

}  // namespace kernelry::map
