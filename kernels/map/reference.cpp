// The reference "elementwise": a case's own "formula", evaluated for each element in float64 with the C library.
// It sees the inputs under the case's keys, `attrs`, and the rest of that library's functions besides the usual ones.
#include <cmath>

#include "core/text.h"
#include "harness/expectation.h"
#include "jinja/evaluate.h"

namespace kernelry::map {
namespace {

void add_library(jinja::Scope& scope) {
  const std::initializer_list<std::pair<const char*, double (*)(double)>> functions{
      {"sin", std::sin},     {"cos", std::cos},   {"tan", std::tan},     {"asin", std::asin},   {"acos", std::acos},
      {"atan", std::atan},   {"sinh", std::sinh}, {"cosh", std::cosh},   {"asinh", std::asinh}, {"acosh", std::acosh},
      {"atanh", std::atanh}, {"log", std::log},   {"log1p", std::log1p}, {"expm1", std::expm1}, {"floor", std::floor},
      {"ceil", std::ceil},   {"rint", std::rint}};
  for (const auto& function : functions) {
    scope.set(function.first,
              jinja::callable([of = function.second](const jinja::Arguments& x) { return of(x[0].as_real()); }));
  }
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
  jinja::Scope scope(&harness::math_scope(), {{"attrs", call.attrs}});
  add_library(scope);
  for (int64_t i = 0, count = y.shape.count(); i < count; ++i) {
    for (const harness::Doubles& input : inputs) scope.set(input.key, input.broadcast_at(y.shape, i));
    y.values.push_back(jinja::evaluate(formula, scope).as_real());
  }
  return y;
}

const harness::Reference kReference("elementwise", reference);

}  // namespace
}  // namespace kernelry::map
