// overlapProblem(tensors, attrs): OverlapAdd. overlapUniforms(problem): those of spread.wgsl.jinja.
#include "spread/problem.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::spread {
namespace {

// More would loop for longer than some drivers let a shader.
constexpr int64_t kMostTurns = 1 << 14;

Value overlap_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]["x"]);
  if (x.shape.rank() < 4 || x.shape.rank() > 3 + window::kMaxAxes)
    refuse("x is {}, but must be (N, C, taps) and 1 to {} spatial axes", to_string(x.shape), window::kMaxAxes);
  const size_t rank = x.shape.rank() - 3;
  const auto numbers = [&](std::string_view name, int64_t least) {
    return a[1][name].truthy() ? window::numbers_of(a[1][name], name, rank, least)
                               : Shape::filled(rank, std::max<int64_t>(least, 0));
  };
  const Shape taps = numbers("kernel_shape", 1);
  const Shape strides = numbers("strides", 1);
  const Shape dilations = numbers("dilations", 1);
  const Shape pads = numbers("pads", -window::kLargest);
  const Shape outputs = numbers("output_shape", 0);
  const Shape shape = joined({x.shape[0], x.shape[1]}, outputs);
  if (x.shape[2] != 1 && x.shape[2] != taps.count())
    refuse("x is {}, but kernel_shape has {} taps", to_string(x.shape), taps.count());
  Problem p{window::Geometry(List()),
            shape,
            a.scope->find("anyOrder").truthy() ? window::channels_last(shape) : dense_strides(shape),
            {x.strides[0], x.strides[1], x.shape[2] > 1 ? x.strides[2] : 0},
            {}};
  for (size_t i = 0; i < rank; ++i) {
    if ((taps[i] - 1) * dilations[i] > window::kLargest)
      refuse("the kernel may reach over {} elements", window::kLargest);
    p.geometry.axes.push_back(
        {x.shape[3 + i], x.strides[3 + i], outputs[i], taps[i], strides[i], dilations[i], pads[i]});
  }
  for (const auto& [key, wanted] : {std::pair("bias", Shape{shape[1]}), {"w", Shape{shape[1], taps.count()}}}) {
    const Value& given = a[0][key]["shape"];
    if (given.is_defined() && given.as_shape() != wanted)
      refuse("{} is {}, but must be {}", key, to_json(given), to_string(wanted));
  }
  if (a[0]["w"].is_defined()) p.weights = layout_of(a[0]["w"]).strides;
  return p.to_value();
}

Value overlap_uniforms(const jinja::Arguments& arguments) {
  Problem p = Problem::from_value(arguments[0]);
  Dict uniforms{{"total", p.shape.count()},
                {"channels", p.shape[1]},
                {"image_step", p.x[0]},
                {"channel_step", p.x[1]},
                {"tap_step", p.x[2]}};
  if (p.weights.rank() > 0) uniforms.insert(uniforms.end(), {{"w_channel", p.weights[0]}, {"w_tap", p.weights[1]}});
  int64_t turns = 1;
  for (window::Axis& axis : p.geometry.axes) {
    turns *= axis.dilation == 1 ? ceil_div(axis.taps, axis.stride) : axis.taps;
    axis.pad = static_cast<uint32_t>(axis.pad);
  }
  if (turns > kMostTurns) refuse("on WebGPU an output has at most {} terms, but this has {}", kMostTurns, turns);
  p.geometry.add_uniforms(uniforms);
  return uniforms;
}

const std::array kOverlapFunctions{ManifestFunction("overlapProblem", overlap_problem),
                                   ManifestFunction("overlapUniforms", overlap_uniforms)};

}  // namespace
}  // namespace kernelry::spread
