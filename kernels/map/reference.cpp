// The reference "elementwise": a case's own "formula", evaluated for each element in float64 with the C library.
// It sees the inputs under the case's keys, `attrs`, and exp, erf, tanh, sqrt and pi.
#include <cmath>
#include <numbers>

#include "core/text.h"
#include "harness/expectation.h"
#include "jinja/evaluate.h"

namespace kernelry::map {
namespace {

Value function_of(double (*function)(double)) {
  return jinja::callable([function](const jinja::Arguments& arguments) { return function(arguments[0].as_real()); });
}

// The element of `input` that broadcasts to `index` of the output.
double broadcast_at(const harness::Doubles& input, const Shape& output, int64_t index) {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= input.shape.rank(); ++back) {
    const int64_t size = input.shape[input.shape.rank() - back];
    offset += index % output[output.rank() - back] % size * stride;
    index /= output[output.rank() - back];
    stride *= size;
  }
  return input.values[offset];
}

harness::Expected reference(const harness::ReferenceCall& call) {
  std::vector<harness::Doubles> inputs;
  size_t rank = 0;
  for (const auto& input : call.inputs) {
    if (input) rank = std::max(rank, inputs.emplace_back(*input).shape.rank());
  }
  harness::Expected y{Shape::filled(rank, 1), {}, {}};
  for (const harness::Doubles& input : inputs) {
    for (size_t axis = 0; axis < input.shape.rank(); ++axis) {
      if (input.shape[axis] != 1) y.shape[rank - input.shape.rank() + axis] = input.shape[axis];
    }
  }
  const jinja::Node formula = jinja::parse_expression(call.spec["formula"].as_string());
  jinja::Scope scope(nullptr, {{"attrs", call.attrs},
                               {"pi", std::numbers::pi},
                               {"exp", function_of(std::exp)},
                               {"erf", function_of(std::erf)},
                               {"tanh", function_of(std::tanh)},
                               {"sqrt", function_of(std::sqrt)}});
  for (int64_t i = 0, count = y.shape.count(); i < count; ++i) {
    for (const harness::Doubles& input : inputs) scope.set(input.key, broadcast_at(input, y.shape, i));
    y.values.push_back(jinja::evaluate(formula, scope).as_real());
  }
  return y;
}

const harness::Reference kReference("elementwise", reference);

}  // namespace
}  // namespace kernelry::map
