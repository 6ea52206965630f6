#include "package/contract.h"

#include <limits>

#include "core/json.h"
#include "core/text.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "package/bind.h"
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
  if (kind == "string") return given.as_string();
  if (kind == "bool") return given.as_int() != 0;
  const int64_t low = kind == "u32" ? 0 : std::numeric_limits<int32_t>::min();
  const int64_t high = low + std::numeric_limits<uint32_t>::max();
  const int64_t value = given.as_int();
  if (value < low || value > high) fail("expected {} to {}, but got {}", low, high, value);
  return value;
}

void check_allowed(const Package& package, const Port& port, std::string_view type) {
  const std::vector<std::string> allowed = allowed_types(package, port);
  if (port.storage && type == name_of(*port.storage)) return;  // the caller has narrowed it already
  if (std::ranges::count(allowed, type) == 0) fail("{} is {}, but must be one of {}", port.key, type, join(allowed));
}

// A model's reals are float32, so with a `comparison` they need only round alike.
void check_among(const std::string& what, const Value& value, const Value& allowed, bool rounded) {
  const auto same = [&](const Value& other) {
    if (!rounded || !value.is_number() || !other.is_number()) return value == other;
    return static_cast<float>(value.as_real()) == static_cast<float>(other.as_real());
  };
  if (allowed.is_defined() && std::ranges::none_of(allowed.as_list(), same))
    fail("{} is {}, but must be one of {}", what, to_json(value), to_json(allowed));
}

// For an output whose type variable neither an input nor the manifest decides.
std::string free_type(const Package& package, const Port& port, const Value& declared) {
  const std::vector<std::string> allowed = allowed_types(package, port);
  if (!declared.is_defined() && (allowed.empty() || (allowed.size() > 1 && !port.optional)))
    refuse("the package does not derive the type of {}, so the call's `outputs` must give it", port.key);
  const std::string& type = declared.is_defined() ? declared.as_string() : allowed[0];
  check_allowed(package, port, type);
  return type;
}

}  // namespace

Dict bind_attributes(const Package& package, const Dict& given) {
  const Value& manifest = package.manifest;
  Dict attrs = manifest["attributes"].members();
  for (const auto& attribute : given) {
    const std::string name = merged(attribute.first, manifest["attributeNames"][attribute.first]).as_string();
    if (port_of_attribute(package, name)) continue;
    const Value& model = manifest["attributes"][name];
    if (!model.is_defined() && !manifest["attributeNames"][name].is_defined()) {
      const std::vector<std::string> names = keys_of(merged(attrs, manifest["attributeNames"]).as_dict());
      fail("there is no attribute '{}' (the operator has {}){}", name, names.empty() ? "none" : join(names),
           suggestion(name, names));
    }
    // In spec 1.0 a whole default does not mean that the attribute is whole.
    const Value like = package.launch && model.is_number() && !attribute.second.is(Kind::integer) ? 0.0 : model;
    const Value value = in_context("the attribute " + name, [&] { return typed_like(like, attribute.second); });
    const Value& constraints = manifest["attributeConstraints"];
    const Value& comparison = constraints["comparison"];
    check_among("the attribute " + name, value, constraints["values"][name],
                comparison.is(Kind::string) || comparison[name].is_defined());
    assign(attrs, name, value);
  }
  for (const Value& name : manifest["attributeConstraints"]["required"].items()) {
    const auto stands_for = [&](const auto& one) { return merged(one.first, manifest["attributeNames"][one.first]); };
    if (std::ranges::count(given, name, stands_for) == 0) fail("the attribute {} is missing", name.as_string());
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
      check_among(key, scalars.back().second, declared.second["oneOf"], true);
    } else if (declared.second["required"].truthy()) {
      fail("the argument {} is missing", key);
    }
  }
  return scalars;
}

Dict bind_types(const Package& package, std::span<const std::optional<DType>> inputs, const Dict& attrs, int64_t opset,
                const List& declared) {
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
    const jinja::Scope scope(&function_scope(),
                             {{"attrs", attrs}, {"logicalDtypes", types}, {"opset", opset > 0 ? opset : kNewestOpset}});
    assign(types, variable, jinja::evaluate_json(code, scope));
    for (const Port& port : package.outputs) {
      if (port.dtype == variable) check_allowed(package, port, lookup(types, variable).as_string());
    }
  }
  for (size_t i = 0; i < package.outputs.size(); ++i) {
    const Port& port = package.outputs[i];
    if (!package.manifest["typeConstraints"][port.dtype].is_defined() || lookup(types, port.dtype).is_defined())
      continue;
    types.emplace_back(port.dtype, free_type(package, port, i < declared.size() ? declared[i]["dtype"] : Value()));
  }
  return types;
}

DType dtype_of_port(const Port& port, const Dict& types) {
  return dtype_named(merged(port.dtype, lookup(types, port.dtype)).as_string());
}

}  // namespace kernelry
