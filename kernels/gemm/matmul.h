// Lowers NumPy's matmul, with its broadcast batch, to the family's problem.
#pragma once

#include "gemm/problem.h"

namespace kernelry::gemm {

struct Product {
  // Of rank 2 or more, and as they are multiplied.
  Layout a;
  Layout b;
  // They must broadcast to shape().
  std::optional<Layout> c = {};
  std::optional<Layout> r = {};

  // Of the result. Nothing if the factors do not fit each other.
  std::optional<Shape> shape() const;

  // With `fold`, axes of the batch that b lacks join the rows where they can.
  Problem lowered(const Layout& y, bool fold) const;
};

}  // namespace kernelry::gemm
