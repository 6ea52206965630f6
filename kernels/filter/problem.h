// The filter family's problem: taps along each axis that do not depend on the place along the others.
// So the axes can be filtered one after the other. Pooling and Resize are of this kind.
#pragma once

#include <vector>

#include "filter/rows.h"
#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry::filter {

// Shaders count positions in 32 bits with a sign.
inline constexpr int64_t kLongestAxis = int64_t{1} << 28;

// A position that misses a whole number, or a half, by less than this counts as on it. That is more than the error of
// either back end, and less than a ratio of sizes or of float32 numbers can miss by. So both pick the same pixel.
inline constexpr double kTie = 0x1p-27;

struct Axis {
  int64_t size = 1;
  int64_t outputs = 1;
  int64_t x = 0;      // the input's stride
  int64_t index = 0;  // the stride of MaxPool's indices
  int64_t taps = 0;   // 0 if the axis is kept as it is

  // Pooling: the tap t of the output o reads o · stride + t · dilation - pad.
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad = 0;
  int64_t pad_end = 0;

  // Resizing: the output o lies at origin + o · step, if it is among those inside.
  int64_t first_inside = 0;
  int64_t end_inside = 0;
  double origin = 0;
  double step = 1;
  double squeeze = 1;  // multiplies a tap's distance; below 1 it antialiases
};

struct Problem {
  // Pooling is max, mean or norm. Resizing is linear, cubic, or nearest, which rounds positions down.
  std::string kind;
  std::vector<Axis> axes = {};  // in the order of the output's memory, which has no gaps
  int64_t power = 1;            // of a norm
  bool count_outside = false;   // whether a mean counts the padding; whether taps past an edge read it
  double cubic_a = 0;
  double fill = 0;  // for outputs without taps

  bool pools() const { return kind == "max" || kind == "mean" || kind == "norm"; }
  Shape each(int64_t Axis::* member) const;
  // Drops kept axes of size 1, and joins kept neighbours. At least one axis remains.
  void merge();
  // For a filtered axis, without those of the weight 0.
  Taps taps_of(const Axis& axis) const;

  Value to_value() const;
  static Problem from_value(const Value& value);
};

// For a manifest: the problem as "filter", the "outputShape" and the "outputStrides".
// The problem's axes are those of x; `order` is how the output's lie in memory.
Value lowered(Problem problem, const Shape& order);

// Keys's cubic, at a distance that is not negative.
inline double cubic_weight(double d, double a) {
  return d <= 1 ? (d - 1) * (((a + 2) * d - 1) * d - 1) : d < 2 ? a * (d - 1) * (d - 2) * (d - 2) : 0;
}

}  // namespace kernelry::filter
