// samplePass(problem): the dispatch of sample.wgsl.jinja.
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "package/bind.h"
#include "package/functions.h"
#include "sample/problem.h"
#include "window/geometry.h"

namespace kernelry::sample {
namespace {

// Positions are float32.
constexpr int64_t kLongestOnGpu = 1 << 23;

Value sample_pass(const jinja::Arguments& arguments) {
  const Value& problem = arguments[0];
  const Problem p = Problem::from_value(problem["sample"]);
  const DType dtype = layout_of(input_at(*arguments.scope, 0)).dtype;
  if (!is_float(dtype) && size_of(dtype) > 2 && problem["taps"] != Value(1))
    refuse("x is {}, which WebGPU cannot interpolate exactly; use the mode nearest, or the CPU", name_of(dtype));
  const Strides strides = p.image_strides();
  const int64_t quads = ceil_div(p.channels, 4);
  Dict uniforms{{"total", p.items * quads * p.points},
                {"channels", p.channels},
                {"quads", quads},
                {"points", p.points},
                {"images", p.image[0]},
                {"image_channels", p.image[1]},
                {"image_step", strides[0]},
                {"channel_step", strides[1]}};
  for (size_t i = 2; i < p.image.rank(); ++i) {
    if (p.image[i] > kLongestOnGpu)
      refuse("x is {}, but on WebGPU a spatial axis has at most {} pixels", to_string(p.image), kLongestOnGpu);
    uniforms.emplace_back(formatted("length{}", i - 2), p.image[i]);
    uniforms.emplace_back(formatted("pitch{}", i - 2), strides[i]);
  }
  if (problem["geometry"].is_defined()) window::Geometry(problem["geometry"]).add_uniforms(uniforms);
  if (const Value& bins = problem["bins"]; bins.is_defined()) {
    const Value& attrs = arguments.scope->find("attrs");
    uniforms.insert(uniforms.end(), {{"bins0", bins.as_list()[0]},
                                     {"bins1", bins.as_list()[1]},
                                     {"scale", attrs["spatial_scale"].as_real()},
                                     {"ratio", merged(0, attrs["sampling_ratio"])},
                                     {"farthest", kFarthest}});
  }
  const bool whole_quads = p.channels % 4 == 0 && size_of(dtype) < 8;
  const bool x_vectors = whole_quads && p.image_channels_last;
  const bool y_vectors = whole_quads && p.channels_last;
  List operands{Dict{{"name", "x"}, {"width", x_vectors ? 4 : 1}}, Dict{{"name", "y"}, {"width", y_vectors ? 4 : 1}}};
  for (const Value& input : arguments.scope->find("inputs").as_list()) {
    if (input.is_defined() && input["key"] != "x") operands.emplace_back(Dict{{"name", input["key"]}});
  }
  if (problem["fault"].is_defined()) operands.emplace_back(Dict{{"name", "fault"}});
  return Dict{{"operands", operands},
              {"uniforms", uniforms},
              {"form", Dict{{"axes", p.image.rank() - 2},
                            {"channelsLast", p.channels_last},
                            {"xVectors", x_vectors},
                            {"yVectors", y_vectors}}}};
}

const ManifestFunction kSamplePass("samplePass", sample_pass);

}  // namespace
}  // namespace kernelry::sample
