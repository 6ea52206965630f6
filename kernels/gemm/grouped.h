// A product in which each token, a row of a, is multiplied by the matrices of the groups that it picks.
// Each pick is a slot: y[slot] = a[slot / picks] · b[group of the slot] + c[group of the slot].
#pragma once

#include "kernelry/value.h"

namespace kernelry::gemm {

// All operands are dense, and all inputs but a and the indices have the groups as their first axis.
struct Groups {
  int64_t groups = 0;
  int64_t tokens = 0;
  int64_t picks = 0;
  size_t indices_port = 0;
  size_t bias_port = 0;
  std::string fault;

  int64_t slots() const { return tokens * picks; }

  // They are members of the value of one slot's Problem or NBitsProblem.
  Value to_value() const;
  static Groups from_value(const Value& value);
};

}  // namespace kernelry::gemm
