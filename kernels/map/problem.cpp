#include "map/problem.h"

#include "core/strided.h"

namespace kernelry::map {
namespace {

Value value_of(const Walk& walk) {
  return Dict{{"port", walk.port},
              {"role", walk.role},
              {"dtype", name_of(walk.dtype)},
              {"strides", walk.strides},
              {"offset", walk.offset}};
}

}  // namespace

Walk walk_of(const Value& tensor) {
  return {tensor["port"].as_int(), tensor["role"].as_string(), dtype_named(tensor["dtype"].as_string()),
          tensor["strides"].as_shape(), tensor["offset"].is_defined() ? tensor["offset"].as_int() : 0};
}

void Problem::simplify() {
  const Shape order = memory_order(output.strides);
  std::vector<Strides> strides{permuted(output.strides, order)};
  for (const Walk& input : inputs) strides.push_back(permuted(input.strides, order));
  shape = permuted(shape, order);
  merge_axes(shape, strides);
  output.strides = strides[0];
  for (size_t i = 0; i < inputs.size(); ++i) inputs[i].strides = strides[i + 1];
}

Value Problem::to_value() const {
  List walks;
  for (const Walk& input : inputs) walks.push_back(value_of(input));
  return Dict{{"shape", shape}, {"inputs", walks}, {"output", value_of(output)}, {"formula", formula.to_value()}};
}

Problem Problem::from_value(const Value& value) {
  Problem problem{value["shape"].as_shape(), {}, walk_of(value["output"]), Formula::from_value(value["formula"])};
  for (const Value& input : value["inputs"].as_list()) problem.inputs.push_back(walk_of(input));
  return problem;
}

}  // namespace kernelry::map
