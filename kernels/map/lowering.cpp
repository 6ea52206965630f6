// mapProblem(inputs, formula, shape=, axis=): the problem, with the "outputShape" and the "outputStrides".
// `shape` is broadcast with the inputs' shapes. With `axis`, inputs of a lower rank than the first start at that axis.
#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "map/problem.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::map {
namespace {

std::vector<Layout> aligned_layouts(const List& inputs, const Value& axis) {
  std::vector<Layout> layouts;
  for (const Value& input : inputs) {
    Layout& layout = layouts.emplace_back(layout_of(input));
    while (axis.is_defined() && layout.shape.rank() + axis.as_int() < layouts[0].shape.rank()) {
      layout.shape.push_back(1);
      layout.strides.push_back(0);
    }
  }
  return layouts;
}

Shape output_shape(const List& inputs, const std::vector<Layout>& layouts, Shape shape) {
  const auto all = [&](size_t count) {
    std::vector<std::string> seen;
    for (const Value& input : std::span(inputs).first(count)) {
      seen.push_back(formatted("{} is {}", input["key"].as_string(), to_json(input["shape"])));
    }
    return join(seen, " and ");
  };
  for (size_t i = 0; i < layouts.size(); ++i) {
    const std::optional<Shape> common = broadcast_shapes(shape, layouts[i].shape);
    if (!common) refuse("{}, which do not broadcast: from the last axis, sizes must be equal or 1", all(i + 1));
    shape = *common;
  }
  try {
    shape.count();
  } catch (const Error& error) {
    refuse("{}{}{}", all(inputs.size()), inputs.empty() ? "" : ", and ", error.what());
  }
  return shape;
}

// Those of the first input that is not broadcast, so that it is read in the order in which it lies.
Strides strides_like(const Shape& shape, const std::vector<Walk>& inputs) {
  for (const Walk& input : inputs) {
    bool whole = true;
    for (size_t axis = 0; axis < shape.rank(); ++axis) whole = whole && (shape[axis] == 1 || input.strides[axis] > 0);
    if (whole) return strides_in_order(shape, memory_order(input.strides));
  }
  return dense_strides(shape);
}

Walk counter_walk(const Shape& shape, std::optional<int64_t> axis) {
  Strides strides = axis ? Strides::filled(shape.rank(), 0) : dense_strides(shape);
  if (axis) strides[normal_axis(*axis, shape, "the output")] = 1;
  return {Walk::kCounter, "", DType::int64, strides};
}

Value map_problem(const jinja::Arguments& arguments) {
  const List& inputs = arguments[0].as_list();
  const jinja::Scope& scope = *arguments.scope;
  const std::vector<Layout> layouts = aligned_layouts(inputs, arguments.get(3, "axis"));
  const Shape shape = output_shape(inputs, layouts, arguments.get(2, "shape", List()).as_shape());
  const Value& port = scope.find("outputPorts").as_list().at(0);
  const DType dtype = dtype_named(port["dtype"].as_string());
  Problem problem{shape, {}, {}, compile_formula(arguments[1].as_string(), inputs, dtype, scope)};
  for (size_t i = 0; i < inputs.size(); ++i) {
    problem.inputs.push_back(walk_of(inputs[i]));
    problem.inputs.back().strides = broadcast_strides(layouts[i].shape, layouts[i].strides, shape);
  }
  const Strides strides = scope.find("anyOrder").truthy() ? strides_like(shape, problem.inputs) : dense_strides(shape);
  problem.output = {0, port["role"].as_string(), dtype, strides};
  for (const std::optional<int64_t>& axis : problem.formula.counters)
    problem.inputs.push_back(counter_walk(shape, axis));
  problem.simplify();
  return merged(problem.to_value(), Dict{{"outputShape", shape}, {"outputStrides", strides}});
}

const ManifestFunction kMapProblem("mapProblem", map_problem);

}  // namespace
}  // namespace kernelry::map
