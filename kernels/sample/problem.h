// The sample family's problem: y is (items, channels, points), and each point takes all its channels from the same few
// pixels of an image (N, C, ...). Which those are depends on data: a grid, a region or an offset.
#pragma once

#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry::sample {

// Coordinates of regions may be this far from 0, after scaling.
inline constexpr double kFarthest = 0x1p22;

struct Problem {
  Shape image;  // without gaps
  bool image_channels_last = false;
  int64_t items = 0;
  int64_t channels = 0;
  int64_t points = 0;
  bool channels_last = false;  // whether y lies as (items, points, channels)

  Strides image_strides() const;

  Value to_value() const;
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::sample
