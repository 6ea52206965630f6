// How a window slides over the spatial axes of an image (N, C, ...), for convolution and pooling.
#pragma once

#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry::window {

inline constexpr size_t kMaxAxes = 3;
// Shaders count positions in 32 bits with a sign.
inline constexpr int64_t kLargest = int64_t{1} << 28;

// The tap t of the output o reads the position o · stride + t · dilation - pad, if the image has it.
struct Axis {
  int64_t size;
  int64_t step;  // the image's stride in memory
  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t dilation;
  int64_t pad;
  int64_t pad_end = 0;
};

struct Geometry {
  // From ONNX's attributes strides, dilations, pads, auto_pad and ceil_mode.
  Geometry(const Layout& image, const Shape& taps, const Value& attrs);
  explicit Geometry(const Value& value);

  // One member of each axis.
  Shape each(int64_t Axis::* member) const;
  Value to_value() const;
  // As size0, step0, outputs0...
  void add_uniforms(Dict& uniforms) const;

  std::vector<Axis> axes;
};

// An attribute that has `count` numbers of at least `least`, which is also their default.
Shape numbers_of(const Value& given, std::string_view name, size_t count, int64_t least);

// Refuses a convolution whose weights, (M, C / group, ...), do not suit the image or the attributes.
void check_weights(const Shape& image, const Shape& w, const Value& attrs);

// The strides of an image in which a pixel's channels lie side by side.
Strides channels_last(const Shape& shape);

}  // namespace kernelry::window
