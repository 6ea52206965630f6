// The pad family's problem: along each axis the output holds a stretch of the input, and a border on either side.
#pragma once

#include <optional>

#include "kernelry/value.h"

namespace kernelry::pad {

enum class Mode : uint8_t { constant, edge, reflect, wrap };

struct Axis {
  int64_t size = 1;  // of the stretch
  int64_t stride = 0;
  int64_t before = 0;
  int64_t padded = 1;  // the output's size

  bool plain() const { return size == padded; }
};

// Kernels find the data at the input 0, and the border's constant at `constant_port` or else in `constant`.
struct Problem {
  Mode mode = Mode::constant;
  std::vector<Axis> axes;  // at least one, in the order in which the output lies in memory
  int64_t offset = 0;      // of the first element that is not cropped
  double constant = 0;
  std::optional<size_t> constant_port;

  // From the result of padProblem, cropPadProblem or tileProblem.
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::pad
