#include "package/contract.h"

#include <limits>

#include "core/json.h"
#include "core/text.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "package/functions.h"

namespace kernelry {
namespace {

using Kind = Value::Kind;

// An attribute has the type of its default; any type if that is null.
Value typed_like(const Value& model, const Value& given) {
  switch (model.kind()) {
    case Kind::integer: return given.as_int();
    case Kind::real: return given.as_real();
    case Kind::string: return given.as_string();
    case Kind::list: return given.as_list();
    default: return given;
  }
}

Value typed_scalar(const std::string& kind, const Value& given) {
  if (kind == "f32") return given.as_real();
  const int64_t low = kind == "u32" ? 0 : std::numeric_limits<int32_t>::min();
  const int64_t high = low + std::numeric_limits<uint32_t>::max();
  const int64_t value = given.as_int();
  if (value < low || value > high) fail("expected {} to {}, but got {}", low, high, value);
  return value;
}

void check_allowed(const Package& package, const Port& port, std::string_view type) {
  const std::vector<std::string> allowed = allowed_types(package, port);
  if (std::ranges::count(allowed, type) == 0) fail("{} is {}, but must be one of {}", port.key, type, join(allowed));
}

}  // namespace

Dict bind_attributes(const Package& package, const Dict& given) {
  const Value& manifest = package.manifest;
  Dict attrs = manifest["attributes"].members();
  for (const auto& attribute : given) {
    const std::string& name = attribute.first;
    if (port_of_attribute(package, name)) continue;
    const Value& model = manifest["attributes"][name];
    if (!model.is_defined()) {
      const std::string hint = suggestion(name, keys_of(attrs));
      fail("there is no attribute '{}' (the operator has {}){}", name, attrs.empty() ? "none" : join(keys_of(attrs)),
           hint);
    }
    const Value value = in_context("the attribute " + name, [&] { return typed_like(model, attribute.second); });
    const Value& allowed = manifest["attributeConstraints"]["values"][name];
    if (allowed.is_defined() && !jinja::contains(allowed, value)) {
      fail("the attribute {} is {}, but must be one of {}", name, to_json(value), to_json(allowed));
    }
    assign(attrs, name, value);
  }
  for (const Value& name : manifest["attributeConstraints"]["required"].items()) {
    if (!lookup(given, name.as_string()).is_defined()) fail("the attribute {} is missing", name.as_string());
  }
  return attrs;
}

Dict bind_scalars(const Package& package, const Dict& given) {
  Dict scalars;
  for (const auto& declared : package.manifest["args"].members()) {
    const std::string& key = declared.first;
    const Value& value = lookup(given, key);
    if (value.is_defined()) {
      scalars.emplace_back(key,
                           in_context(key, [&] { return typed_scalar(declared.second["kind"].as_string(), value); }));
    } else if (declared.second["required"].truthy()) {
      fail("the argument {} is missing", key);
    }
  }
  return scalars;
}

Dict bind_types(const Package& package, std::span<const std::optional<DType>> inputs, const Dict& attrs) {
  Dict types;
  Dict first_of_type;
  for (size_t i = 0; i < std::max(inputs.size(), package.inputs.size()); ++i) {
    const Port port = port_at(package.inputs, i, "inputs");
    const std::optional<DType> given = i < inputs.size() ? inputs[i] : std::nullopt;
    if (!given) {
      if (!port.optional) fail("the input {} is missing", port.key);
      continue;
    }
    const std::string_view type = name_of(*given);
    check_allowed(package, port, type);
    const Value& earlier = lookup(types, port.dtype);
    if (!earlier.is_defined()) {
      types.emplace_back(port.dtype, type);
      first_of_type.emplace_back(port.dtype, port.key);
    } else if (earlier.as_string() != type) {
      fail("{} is {} and {} is {}, but they must have the same type", lookup(first_of_type, port.dtype).as_string(),
           earlier.as_string(), port.key, type);
    }
  }
  for (const auto& [variable, code] : package.manifest["types"].members()) {
    assign(types, variable, jinja::evaluate_json(code, jinja::Scope(&function_scope(), {{"attrs", attrs}})));
    for (const Port& port : package.outputs) {
      if (port.dtype == variable) check_allowed(package, port, lookup(types, variable).as_string());
    }
  }
  return types;
}

DType dtype_of_port(const Port& port, const Dict& types) {
  return dtype_named(merged(port.dtype, lookup(types, port.dtype)).as_string());
}

}  // namespace kernelry
