// The places in a tensor that a dense list of index tuples names, for operators that read or write there.
#pragma once

#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry::gather {

// A tuple's place is its offset in the walk, plus each of its indices times that axis's step.
struct Places {
  // Enough to pay for the call, and few enough for the L1 cache.
  static constexpr int64_t kBatch = 512;

  Shape shape;  // of the walk over the tuples, with at least one axis
  Strides strides;
  Shape sizes;  // of the axes that a tuple indexes
  Strides steps;
  bool from_back = true;  // whether a negative index counts from there, or is out of range
  std::string fault;

  // Each index stands for its own position, except along `axis`.
  static Places along_axis(const Layout& data, const Shape& indices, size_t axis);

  // Of `count` tuples from `first`. Throws for an index out of range.
  void find(const View& indices, int64_t first, int64_t count, int64_t* places) const;
  [[noreturn]] void reject(int64_t index) const;

  // With the "uniforms" and the "form" of places.wgsl.jinja.
  Value to_value(DType indices) const;
  static Places from_value(const Value& value);
};

}  // namespace kernelry::gather
