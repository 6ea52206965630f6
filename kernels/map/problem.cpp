#include "map/problem.h"

#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::map {
namespace {

Shape output_shape(const List& inputs) {
  Shape shape;
  std::vector<std::string> seen;
  for (const Value& input : inputs) {
    const Shape own = input["shape"].as_shape();
    seen.push_back(formatted("{} is {}", input["key"].as_string(), to_string(own)));
    const std::optional<Shape> common = broadcast_shapes(shape, own);
    if (!common)
      refuse("{}, which do not broadcast: from the last axis, sizes must be equal or 1", join(seen, " and "));
    shape = *common;
  }
  try {
    shape.count();
  } catch (const Error& error) {
    refuse("{}, and {}", join(seen, " and "), error.what());
  }
  return shape;
}

Value map_problem(const jinja::Arguments& arguments) {
  const List& inputs = arguments[0].as_list();
  if (inputs.empty()) fail("a formula needs an input");
  const Shape output = output_shape(inputs);
  std::vector<Strides> strides;
  for (const Value& input : inputs) {
    if (input["dtype"] != inputs[0]["dtype"]) fail("a formula's inputs must have one type");
    const Layout layout = layout_of(input);
    strides.push_back(broadcast_strides(layout.shape, layout.strides, output));
  }
  Shape shape = output;
  merge_axes(shape, strides);
  return Dict{{"dtype", inputs[0]["dtype"]},
              {"outputShape", output},
              {"shape", shape},
              {"strides", List(strides.begin(), strides.end())},
              {"formula", compile_formula(arguments[1].as_string(), inputs, *arguments.scope).to_value()}};
}

const ManifestFunction kMapProblem("mapProblem", map_problem);

}  // namespace

Problem Problem::from_value(const Value& value) {
  Problem problem{
      dtype_named(value["dtype"].as_string()), value["shape"].as_shape(), {}, Formula::from_value(value["formula"])};
  for (const Value& strides : value["strides"].as_list()) problem.strides.push_back(strides.as_shape());
  return problem;
}

}  // namespace kernelry::map
