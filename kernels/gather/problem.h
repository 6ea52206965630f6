// The gather family's problem: y[o, j, :] = data[o, indices[j], :], with data and y dense.
#pragma once

#include "kernelry/value.h"

namespace kernelry::gather {

// Kernels find the data at the input 0 and the indices at 1.
struct Problem {
  int64_t outer = 1;
  int64_t count = 1;  // of index tuples for each `outer`
  Shape sizes;        // of the axes that a tuple indexes; a negative index counts from the back
  int64_t inner = 1;
  bool batched = false;  // whether each `outer` has tuples of its own
  std::string fault;     // the message for an index out of range

  Value to_value() const;
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::gather
