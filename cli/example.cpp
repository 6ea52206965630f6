#include "example.h"

#include "core/json.h"
#include "core/text.h"
#include "harness/cases.h"

namespace kernelry::cli {
namespace {

std::string in_python(const Value& value) {
  std::vector<std::string> parts;
  switch (value.kind()) {
    case Value::Kind::null: return "None";
    case Value::Kind::boolean: return value.truthy() ? "True" : "False";
    case Value::Kind::list:
      for (const Value& item : value.as_list()) parts.push_back(in_python(item));
      return formatted("[{}]", join(parts));
    case Value::Kind::dict:
      for (const auto& [key, member] : value.as_dict()) parts.push_back(to_json(key) + ": " + in_python(member));
      return formatted("{{{}}}", join(parts));
    default: return to_json(value);
  }
}

std::string dtype_of(const Value& input, const harness::Case& one) {
  return merged(name_of(one.dtype), input["dtype"]).as_string();
}

std::string array_of(const Value& input, const harness::Case& one) {
  const std::string shape = in_python(input["shape"]);
  const std::string dtype = dtype_of(input, one);
  if (input["data"].is_defined())
    return formatted("np.array({}, \"{}\").reshape({})", in_python(input["data"]), dtype, shape);
  const Value range = merged(List{-1, 1}, input["range"]);
  return formatted("np.random.uniform({}, {}, {}).astype(\"{}\")", in_python(range.as_list().at(0)),
                   in_python(range.as_list().at(1)), shape, dtype);
}

// Lower is better. Scalars and empty tensors show little.
std::optional<int64_t> cost_of(const harness::Case& one) {
  constexpr int64_t kDull = int64_t{1} << 32;
  if (one.spec["error"].is_defined() || one.dtype == DType::float64 || one.dtype > DType::bfloat16) return std::nullopt;
  int64_t elements = 0;
  bool empty = false;
  for (const auto& [key, input] : one.spec["inputs"].members()) {
    if (dtype_named(dtype_of(input, one)) >= DType::bfloat16) return std::nullopt;  // NumPy has none of these
    elements += input["shape"].as_shape().count();
    empty = empty || input["shape"].as_shape().count() == 0;
  }
  return elements + (empty || elements == 1 ? kDull : 0);
}

}  // namespace

std::string example_of(const Package& package) {
  const std::vector<harness::Case> cases = harness::load_cases(package, "test.json");
  const auto best =
      std::ranges::min_element(cases, {}, [](const auto& one) { return cost_of(one).value_or(INT64_MAX); });
  if (best == cases.end() || !cost_of(*best)) return "";

  const std::string& backend = package.variants.at(0).backend;
  const bool sole = package.has_backend("cpu") != package.has_backend("webgpu");
  std::string code =
      formatted("import numpy as np\nimport kernelry\n\nkernel = kernelry.get_kernel(\".\"{})\ninputs = {{\n",
                sole ? formatted(", device=\"{}\"", backend) : "");
  for (const auto& [key, input] : best->spec["inputs"].members())
    code += formatted("    {}: {},\n", to_json(key), array_of(input, *best));
  for (const auto& [key, value] : best->spec["args"].members())
    code += formatted("    {}: {},\n", to_json(key), in_python(value));
  code += "}\nprint(kernel(**inputs";
  for (const char* option : {"attrs", "opset"}) {
    if (best->spec[option].is_defined()) code += formatted(", {}={}", option, in_python(best->spec[option]));
  }
  return code + "))\n";
}

}  // namespace kernelry::cli
