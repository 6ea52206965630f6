#include "gemm/problem.h"

#include <cstdlib>

namespace kernelry::gemm {

Value Problem::to_value() const {
  // The axis along which b's neighbours lie closest in memory. An axis of size 1 has no neighbours.
  const bool along_k = n == 1 || (k > 1 && b[kK] != 0 && (b[kN] == 0 || std::abs(b[kK]) < std::abs(b[kN])));
  return Dict{{"dtype", name_of(dtype)},
              {"m", m},
              {"n", n},
              {"k", k},
              {"a", a},
              {"b", b},
              {"c", c},
              {"hasC", has_c},
              {"alpha", alpha},
              {"beta", beta},
              {"bAlong", along_k ? "k" : "n"},
              {"bContiguous", b[along_k ? kK : kN] == 1}};
}

Problem Problem::from_value(const Value& value) {
  return {dtype_named(value["dtype"].as_string()),
          value["m"].as_int(),
          value["n"].as_int(),
          value["k"].as_int(),
          value["a"].as_shape(),
          value["b"].as_shape(),
          value["c"].as_shape(),
          value["hasC"].truthy(),
          value["alpha"].as_real(),
          value["beta"].as_real()};
}

}  // namespace kernelry::gemm
