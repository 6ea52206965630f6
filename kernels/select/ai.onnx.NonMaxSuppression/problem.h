// NonMaxSuppression's problem. A row is one class of one image.
#pragma once

#include <bit>

#include "kernelry/value.h"

namespace kernelry::select {

// As in common/order.wgsl.jinja: it grows with the score, and is greatest for NaN.
inline uint32_t key_of_score(float score) {
  const auto bits = std::bit_cast<uint32_t>(score);
  const uint32_t size = bits & 0x7FFFFFFF;
  return size > 0x7F800000 ? UINT32_MAX : (bits == size ? 0x80000000 + size : 0x80000000 - size);
}

struct Suppression {
  int64_t rows;
  int64_t classes;
  int64_t boxes;
  int64_t limit;  // of the boxes that a row keeps
  // The keys of the scores that take part.
  uint32_t lowest;
  uint32_t highest;
  float threshold;
  bool centred;

  // From the result of suppressionProblem(shapes, values, attrs).
  static Suppression from_value(const Value& value);
};

}  // namespace kernelry::select
