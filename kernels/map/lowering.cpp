// mapProblem(inputs, formula, shape=, axis=, output=): the problem, with the "outputShape" and the "outputStrides".
// `shape` is broadcast with the inputs' shapes. With `axis`, inputs of a lower rank than the first start at that axis.
// A manifest with several outputs lists a problem for each `output` as "eachOutput".
#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "core/types.h"
#include "map/formula_steps.h"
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

// `inputs` lie as `layouts` say. An output without strides gets those that suit them.
Value problem_of(const List& inputs, const std::vector<Layout>& layouts, std::string_view formula, const Shape& shape,
                 const Walk& output, const jinja::Scope& scope) {
  Problem problem{shape, {}, output, compile_formula(formula, inputs, output.dtype, scope)};
  if (uses(problem.formula, "uniform") && !scope.find("isRandom").truthy())
    fail("a manifest whose formula has uniform() must have the field 'random'");
  for (size_t i = 0; i < inputs.size(); ++i) {
    problem.inputs.push_back(walk_of(inputs[i]));
    problem.inputs.back().strides = broadcast_strides(layouts[i].shape, layouts[i].strides, shape);
  }
  if (output.strides.rank() == 0) {
    problem.output.strides =
        scope.find("anyOrder").truthy() ? strides_like(shape, problem.inputs) : dense_strides(shape);
  }
  const Strides strides = problem.output.strides;
  for (const std::optional<int64_t>& axis : problem.formula.counters)
    problem.inputs.push_back(counter_walk(shape, axis));
  problem.simplify();
  return merged(problem.to_value(), Dict{{"outputShape", shape}, {"outputStrides", strides}});
}

Value map_problem(const jinja::Arguments& arguments) {
  const List& inputs = arguments[0].as_list();
  const jinja::Scope scope(arguments.scope, {{"inputCount", inputs.size()}});
  const std::vector<Layout> layouts = aligned_layouts(inputs, arguments.get(3, "axis"));
  const Shape shape = output_shape(inputs, layouts, arguments.get(2, "shape", List()).as_shape());
  const List& ports = scope.find("outputPorts").as_list();
  const int64_t index = arguments.get(4, "output", 0).as_int();
  if (index < 0 || index >= std::ssize(ports)) fail("there is no output {}", index);
  const Value& port = ports[index];
  const Walk output{index, port["role"].as_string(), dtype_named(port["dtype"].as_string()), {}};
  return problem_of(inputs, layouts, arguments[1].as_string(), shape, output, scope);
}

// mapChain(problem, fold, most): the problem of a variadic operator, as several with at most `most` inputs each. All
// but the last apply `fold`, and hand their result on in the intermediates "even" and "odd", by turns.
Value map_chain(const jinja::Arguments& arguments) {
  const List& inputs = arguments.scope->find("inputs").as_list();
  const jinja::Scope scope(arguments.scope, {{"inputCount", inputs.size()}});
  const Shape shape = arguments[0]["outputShape"].as_shape();
  Walk output = walk_of(arguments[0]["output"]);
  output.strides = arguments[0]["outputStrides"].as_shape();
  const int64_t most = std::max<int64_t>(arguments[2].as_int(), 2);
  List problems;
  List taken;
  for (const Value& input : inputs) {
    if (std::ssize(taken) == most) {
      const Walk partial{0, problems.size() % 2 == 0 ? "even" : "odd",
                         is_float(output.dtype) ? DType::float32 : output.dtype, output.strides};
      problems.push_back(
          problem_of(taken, aligned_layouts(taken, {}), arguments[1].as_string(), shape, partial, scope));
      taken = {merged(problems.back()["output"], Dict{{"shape", shape}, {"strides", output.strides}})};
    }
    taken.push_back(input);
  }
  problems.push_back(
      problem_of(taken, aligned_layouts(taken, {}), scope.find("formula").as_string(), shape, output, scope));
  return problems;
}

// mapHalves(tensor): the two halves of its last axis, as inputs whose keys end in 0 and 1.
Value map_halves(const jinja::Arguments& arguments) {
  Layout layout = layout_of(arguments[0]);
  if (layout.shape.rank() == 0) fail("a scalar has no halves");
  layout.shape.back() /= 2;
  List halves;
  for (const int64_t half : {0, 1}) {
    halves.push_back(merged(arguments[0], Dict{{"key", formatted("{}{}", arguments[0]["key"].as_string(), half)},
                                               {"shape", layout.shape},
                                               {"offset", half * layout.shape.back() * layout.strides.back()}}));
  }
  return halves;
}

const ManifestFunction kMapProblem("mapProblem", map_problem);
const ManifestFunction kMapChain("mapChain", map_chain);
const ManifestFunction kMapHalves("mapHalves", map_halves);

}  // namespace
}  // namespace kernelry::map
