// convTransposeProblem(tensors, attrs): the "outputShape", the attributes of OverlapAdd as "overlap", and as "phases"
// how it is a convolution for each phase of the strides, or false.
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "package/bind.h"
#include "package/functions.h"
#include "window/geometry.h"

namespace kernelry::spread {
namespace {

using window::Axis;

int64_t floor_div(int64_t a, int64_t b) { return a >= 0 ? a / b : -ceil_div(-a, b); }

void check_channels(const Shape& x, const Shape& w, const Value& bias, const Value& attrs) {
  const std::string both = formatted("x is {} and w is {}", to_string(x), to_string(w));
  if (x.rank() < 3 || x.rank() > 2 + window::kMaxAxes || w.rank() != x.rank())
    refuse("{}, but both must have one rank, from 3 to {}", both, 2 + window::kMaxAxes);
  const int64_t groups = attrs["group"].as_int();
  if (groups < 1 || x[1] != w[0] || x[1] % groups != 0)
    refuse("{}, whose channels do not fit {} group(s)", both, groups);
  if (attrs["kernel_shape"].truthy() && attrs["kernel_shape"] != Value(axes_of(w, 2, w.rank())))
    refuse("{}, but kernel_shape is {}", both, to_json(attrs["kernel_shape"]));
  const int64_t channels = checked_multiply(w[1], groups);
  if (bias.is_defined() && bias.as_shape() != Shape{channels})
    refuse("bias is {}, but w gives {} output channels", to_json(bias), channels);
}

window::Geometry spread_of(const Shape& x, const Shape& w, const Value& attrs) {
  const size_t rank = x.rank() - 2;
  const std::string& automatic = attrs["auto_pad"].as_string();
  const Shape taps = window::numbers_of(axes_of(w, 2, w.rank()), "the kernel's shape", rank, 1);
  const Shape strides = window::numbers_of(attrs["strides"], "strides", rank, 1);
  const Shape dilations = window::numbers_of(attrs["dilations"], "dilations", rank, 1);
  const Shape extra = window::numbers_of(attrs["output_padding"], "output_padding", rank, 0);
  const Shape pads = window::numbers_of(automatic == "NOTSET" ? attrs["pads"] : List(), "pads", 2 * rank, 0);
  List given = attrs["output_shape"].items();
  // Some exporters also give N and C.
  if (given.size() == rank + 2) given.erase(given.begin(), given.begin() + 2);
  const Shape outputs = window::numbers_of(given, "output_shape", rank, 0);
  window::Geometry geometry{Value(List())};
  for (size_t i = 0; i < rank; ++i) {
    Axis axis{x[2 + i], 0, outputs[i], taps[i], strides[i], dilations[i], pads[i]};
    const int64_t spread = checked_multiply(axis.size, axis.stride);
    const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
    if (std::max(spread, reach) > window::kLargest) refuse("an axis of y may have {} elements", window::kLargest);
    const int64_t full = spread - axis.stride + extra[i] + reach;
    if (given.empty() && !automatic.starts_with("SAME")) {
      axis.outputs = full - pads[i] - pads[rank + i];
      if (axis.outputs < 0) refuse("pads is {}, more than the {} outputs of the axis {}", to_string(pads), full, 2 + i);
    } else {
      if (given.empty()) axis.outputs = spread;
      const int64_t half = floor_div(full - axis.outputs, 2);
      axis.pad = automatic == "SAME_UPPER" ? half : full - axis.outputs - half;
    }
    geometry.axes.push_back(axis);
  }
  return geometry;
}

// With the stride s, the outputs of the phase r take the taps r, r + s... of neighbouring pixels: a convolution with
// those weights reversed. The phases are channels of one convolution, and OverlapAdd interleaves them.
Value phases_of(const window::Geometry& geometry, const Shape& w, int64_t groups) {
  // The weights as (group, C, M, taps of a phase, phase, ...), without the first axis if there is one group.
  Shape split = groups > 1 ? Shape{groups, w[0] / groups, w[1]} : Shape{w[0], w[1]};
  if (split.rank() + 2 * geometry.axes.size() > kMaxRank) return false;
  const auto first = static_cast<int64_t>(split.rank());
  Shape order = groups > 1 ? Shape{0, 2} : Shape{1};
  Shape reversed;
  Shape taps;
  Shape pads;
  Shape end_pads;
  Shape pixels;
  Shape crops;
  for (const Axis& a : geometry.axes) {
    if (a.size == 0 || a.taps % a.stride != 0 || (a.stride > 1 && a.dilation > 1)) return false;
    reversed.push_back(static_cast<int64_t>(split.rank()));
    order.push_back(reversed.back() + 1);
    taps.push_back(a.taps / a.stride);
    split = joined(split, {taps.back(), a.stride});
    const int64_t reach = (taps.back() - 1) * a.dilation;
    const int64_t skipped = std::min(floor_div(a.pad, a.stride), reach);
    pads.push_back(reach - skipped);
    crops.push_back(a.pad - skipped * a.stride);
    pixels.push_back(std::max(ceil_div(a.outputs + crops.back(), a.stride), a.size - skipped));
    end_pads.push_back(pixels.back() - (a.size - skipped));
  }
  order.push_back(first - 2);
  const Shape strides = geometry.each(&Axis::stride);
  const bool direct = strides.count() == 1 && pixels == geometry.each(&Axis::outputs);
  return Dict{{"split", split},
              {"reversed", reversed},
              {"order", joined(order, reversed)},
              {"weights", joined({groups * w[1] * strides.count(), w[0] / groups}, taps)},
              {"pads", joined(pads, end_pads)},
              {"pixels", pixels},
              {"count", strides.count()},
              {"direct", direct},
              {"overlap", Dict{{"kernel_shape", strides},
                               {"strides", strides},
                               {"pads", crops},
                               {"output_shape", geometry.each(&Axis::outputs)}}}};
}

Value conv_transpose_problem(const jinja::Arguments& a) {
  const Shape x = layout_of(a[0]["x"]).shape;
  const Shape w = layout_of(a[0]["w"]).shape;
  check_channels(x, w, a[0]["bias"]["shape"], a[1]);
  const int64_t groups = a[1]["group"].as_int();
  const window::Geometry geometry = spread_of(x, w, a[1]);
  const Shape shape = joined({x[0], w[1] * groups}, geometry.each(&Axis::outputs));
  return Dict{{"outputShape", shape},
              {"channelsLast", window::channels_last(shape)},
              {"dense", dense_strides(shape)},
              {"phases", w.count() > 0 && shape.count() > 0 ? phases_of(geometry, w, groups) : Value(false)},
              {"overlap", Dict{{"kernel_shape", geometry.each(&Axis::taps)},
                               {"strides", geometry.each(&Axis::stride)},
                               {"dilations", geometry.each(&Axis::dilation)},
                               {"pads", geometry.each(&Axis::pad)},
                               {"output_shape", geometry.each(&Axis::outputs)}}}};
}

const ManifestFunction kConvTransposeProblem("convTransposeProblem", conv_transpose_problem);

}  // namespace
}  // namespace kernelry::spread
