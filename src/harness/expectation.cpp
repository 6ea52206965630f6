#include "harness/expectation.h"

#include <cmath>
#include <map>
#include <numbers>

#include "core/copy.h"
#include "core/json.h"
#include "jinja/evaluate.h"
#include "package/functions.h"

namespace kernelry::harness {
namespace {

// Written only while the library loads.
auto& references() {
  static std::map<std::string, std::function<Expected(const ReferenceCall&)>, std::less<>> table;
  return table;
}

Expected from_reference(const Case& one, const CaseCall& call, const Package& package, size_t output) {
  if (!one.spec["reference"].is_defined()) fail("the case has no outputs, reference or error to expect");
  const Value spec = merged(one.spec["reference"], Dict{{"output", output}});
  const auto found = references().find(spec["name"].as_string());
  if (found == references().end()) fail("there is no reference '{}'", spec["name"].as_string());
  ReferenceCall reference{one.dtype, {}, merged(package.manifest["attributes"], one.spec["attrs"]), spec};
  reference.inputs.resize(package.inputs.size());
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const auto port = find_port(package.inputs, call.arguments[i].key, "x");
    if (!port) fail("there is no input '{}'", call.arguments[i].key);
    const Tensor& tensor = call.inputs[i].tensor;
    reference.inputs.resize(std::max(reference.inputs.size(), *port + 1));
    reference.inputs[*port] = Doubles{std::string(call.arguments[i].key), tensor.shape(), to_doubles(tensor.view())};
  }
  Expected expected = found->second(reference);
  if (!spec["then"].is_defined()) return expected;
  for (double& value : expected.values)
    value = jinja::evaluate_json(spec["then"], jinja::Scope(&math_scope(), {{"x", value}})).as_real();
  for (size_t i = 0; i < expected.tolerances.size(); ++i) {
    expected.tolerances[i] = 1.2 * expected.tolerances[i] + 3e-6 * std::max(1.0, std::fabs(expected.values[i]));
  }
  return expected;
}

void add_tolerances(Expected& expected, const Case& one, const Device& device) {
  const Value text = one.dtype == DType::float64 && !one.spec["outputs"].is_defined()
                         ? "1e-13 * size + 1e-14"
                         : merged("1e-5 * size + 1e-6", one.spec["tolerance"]);
  const jinja::Node formula = jinja::parse_expression(text.as_string());
  jinja::Scope scope(&function_scope(), {{"device", device.info()}});
  for (const double value : expected.values) {
    scope.set("size", std::fabs(value));
    expected.tolerances.push_back(std::isfinite(value) ? jinja::evaluate(formula, scope).as_real() : 0);
  }
}

// The distance between neighbouring numbers of a 16-bit type around `value`; 0 for the wider types.
double last_place(DType dtype, double value) {
  if (size_of(dtype) != 2 || !is_float(dtype)) return 0;
  const bool half = dtype == DType::float16;
  return std::ldexp(1.0, std::max(value == 0 ? -126 : std::ilogb(value), half ? -14 : -126) - (half ? 10 : 7));
}

bool agrees(DType dtype, double actual, double expected, double tolerance) {
  if (!is_float(dtype)) return actual == expected;
  if (std::isnan(expected)) return std::isnan(actual);
  if (std::isinf(expected)) return actual == expected;
  if (std::isinf(actual)) {  // right if the value overflows the type
    const auto narrow = static_cast<float>(expected);
    return dtype != DType::float64 &&
           actual == (dtype == DType::float16 ? static_cast<float>(Float16(narrow)) : narrow);
  }
  const double error = std::fabs(actual - expected);
  return error <= tolerance || error <= tolerance + 2 * last_place(dtype, expected);
}

}  // namespace

int64_t Doubles::broadcast_place(const Shape& whole, int64_t index) const {
  int64_t offset = 0;
  int64_t stride = 1;
  for (size_t back = 1; back <= shape.rank(); ++back) {
    const int64_t size = shape[shape.rank() - back];
    offset += index % whole[whole.rank() - back] % size * stride;
    index /= whole[whole.rank() - back];
    stride *= size;
  }
  return offset;
}

const Doubles& ReferenceCall::input(size_t port) const {
  const std::optional<Doubles>& given = inputs.at(port);
  if (!given) fail("the reference needs the input {}", port);
  return *given;
}

double ReferenceCall::unit_of_sum(int64_t terms) const {
  return (std::sqrt(terms) + 4) * (dtype == DType::float64 ? 0x1p-52 : 0x1p-23);
}

const jinja::Scope& math_scope() {
  const auto function = [](double (*of)(double)) {
    return jinja::callable([of](const jinja::Arguments& arguments) { return of(arguments[0].as_real()); });
  };
  static const jinja::Scope kScope(&format_scope(), {{"pi", std::numbers::pi},
                                                     {"exp", function(std::exp)},
                                                     {"erf", function(std::erf)},
                                                     {"tanh", function(std::tanh)},
                                                     {"sqrt", function(std::sqrt)}});
  return kScope;
}

Reference::Reference(std::string_view name, std::function<Expected(const ReferenceCall&)> compute) {
  references().emplace(name, std::move(compute));
}

std::vector<Expected> expectations_of(const Case& one, const CaseCall& call, const Kernel& kernel) {
  const Package& package = kernel.package();
  std::map<size_t, Expected> by_port;
  if (!one.spec["outputs"].is_defined()) by_port[0] = from_reference(one, call, package, 0);
  for (const auto& [key, spec] : one.spec["outputs"].members()) {
    check_fields(spec, {"shape", "dtype", "data"});
    const size_t port = output_index(package, key);
    // An output that is only named is left to the reference, which finds its port as "output".
    by_port[port] = spec.members().empty() ? from_reference(one, call, package, port)
                                           : Expected{spec["shape"].as_shape(), numbers_of(spec["data"]), {}};
  }
  std::vector<Expected> all;
  for (auto& [port, expected] : by_port) {
    if (std::ssize(expected.values) != expected.shape.count())
      fail("an output's expected data is missing or does not fill its shape");
    if (expected.tolerances.empty()) add_tolerances(expected, one, kernel.device());
    all.push_back(std::move(expected));
  }
  return all;
}

std::string mismatch(const View& actual, const Expected& expected, int64_t first) {
  if (actual.shape != expected.shape) {
    return formatted("the shape is {}, but should be {}", to_string(actual.shape), to_string(expected.shape));
  }
  const std::vector<double> values = to_doubles(actual);
  for (size_t i = 0; i < values.size(); ++i) {
    if (agrees(actual.dtype, values[i], expected.values[i], expected.tolerances[i])) continue;
    return formatted("element {} is {:.9g}, but should be {:.9g} within {:.3g}", first + i, values[i],
                     expected.values[i], expected.tolerances[i]);
  }
  return "";
}

}  // namespace kernelry::harness
