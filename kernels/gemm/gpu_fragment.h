// The shape of an adapter's subgroup matrices.
#pragma once

#include "kernelry/value.h"

namespace kernelry::gemm {

struct Fragment {
  // The largest for float16 into float32 whose sides are whole vectors of eight. All 0 if there is none.
  explicit Fragment(const Value& device);

  Value to_value() const { return Dict{{"m", m}, {"n", n}, {"k", k}}; }

  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
};

}  // namespace kernelry::gemm
