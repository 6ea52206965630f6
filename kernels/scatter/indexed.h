// The problem of the scatters that take indices: y[place of tuple j, :] = updates[j, :], or a reduction of the two.
// Of the updates that name one place, the last one stays.
#pragma once

#include "gather/places.h"

namespace kernelry::scatter {

// Kernels find the indices at the input 1.
struct Indexed {
  gather::Places places;  // among the rows of the dense output
  // The tuples as [outer, length, across]. Only those that differ in nothing but the middle can name one place.
  int64_t outer = 1;
  int64_t length = 0;
  int64_t across = 1;
  int64_t inner = 1;  // the elements of a row
  std::string reduction = "none";
  bool zeros = false;  // whether the output starts with those, and not with the input 0, which then holds the updates

  int64_t count() const { return outer * length * across; }

  Value to_value(DType indices, const Shape& output) const;
  static Indexed from_value(const Value& value);
};

}  // namespace kernelry::scatter
