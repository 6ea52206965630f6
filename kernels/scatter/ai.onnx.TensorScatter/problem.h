// TensorScatter's problem: cache[b, o, start[b] + s, :] = update[b, o, s, :], with the cache dense.
#pragma once

#include "kernelry/value.h"

namespace kernelry::scatter {

struct Problem {
  int64_t batch = 0;
  int64_t outer = 1;
  int64_t count = 0;     // of the update's rows along the axis
  int64_t capacity = 0;  // of the cache's
  int64_t inner = 1;
  bool circular = false;  // whether rows past the end go to the front
  std::string fault;

  // From the result of the manifest function scatterProblem(tensors, attrs).
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::scatter
