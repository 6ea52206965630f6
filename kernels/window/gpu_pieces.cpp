// windowPass(problem): the dispatch of window.wgsl.jinja.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "map/gpu_formula.h"
#include "package/bind.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"
#include "window/problem.h"

namespace kernelry::window {
namespace {

// More would loop for longer than some drivers let a shader.
constexpr int64_t kMaxTaps = 1 << 15;
constexpr int64_t kMostUnrolled = 27;

// The positions in a window, in the order of their sum, or none if they are too many.
List unrolled_taps(const Shape& taps) {
  List all;
  if (taps.count() > kMostUnrolled) return all;
  for (const Block& tap : blocks_of(taps, Shape::filled(taps.rank(), 1))) all.emplace_back(tap.origin);
  return all;
}

Value window_pass(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  const int64_t taps = p.geometry.each(&Axis::taps).count();
  if (taps > kMaxTaps) refuse("on WebGPU a window has at most {} taps, but this has {}", kMaxTaps, taps);
  const bool quads = p.y[1] == 1 && p.shape[1] % 4 == 0;
  const int64_t channels = p.shape[1] / (quads ? 4 : 1);
  Dict uniforms{{"total", p.shape.count() / (quads ? 4 : 1)}, {"channels", channels}};
  p.geometry.add_uniforms(uniforms);
  if (p.activation) map::add_constants(uniforms, *p.activation);
  List operands;
  Dict vectors;
  const auto bind = [&](const std::string& name, const Value& tensor, const Strides& strides) {
    bool aligned = quads && strides[1] == 1;
    for (size_t axis = 0; axis < strides.rank(); ++axis) {
      aligned = aligned && (axis == 1 || strides[axis] % 4 == 0);
      uniforms.emplace_back(formatted("{}_stride{}", name, axis), strides[axis]);
    }
    operands.emplace_back(Dict{{"name", name}, {"semantic", tensor["role"]}, {"width", aligned ? 4 : 1}});
    vectors.emplace_back(name, aligned);
  };
  bind("x", input_at(*arguments.scope, 0), p.x);
  bind("w", input_at(*arguments.scope, 1), p.weights);
  if (p.bias) bind("bias", input_at(*arguments.scope, 2), *p.bias);
  if (p.residual) bind("residual", input_at(*arguments.scope, 3), *p.residual);
  bind("y", arguments.scope->find("outputs").as_list().at(0), p.y);
  return Dict{{"operands", operands},
              {"uniforms", uniforms},
              {"form", Dict{{"axes", p.geometry.axes.size()},
                            {"unrolled", unrolled_taps(p.geometry.each(&Axis::taps))},
                            {"quads", quads},
                            {"channelsLast", p.y[1] == 1},
                            {"vectors", vectors},
                            {"activation", arguments[0]["activation"]["code"]}}}};
}

const ManifestFunction kWindowPass("windowPass", window_pass);

}  // namespace
}  // namespace kernelry::window
