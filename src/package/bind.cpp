#include "package/bind.h"

#include <limits>

#include "core/json.h"
#include "core/text.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "package/functions.h"

namespace kernelry {
namespace {

using Kind = Value::Kind;

// An attribute has the type of its default.
Value typed_like(const Value& model, const Value& given) {
  switch (model.kind()) {
    case Kind::integer: return given.as_int();
    case Kind::real: return given.as_real();
    case Kind::string: return given.as_string();
    case Kind::list: return given.as_list();
    default: return given;
  }
}

Dict bind_attributes(const Value& manifest, const Dict& given) {
  Dict attrs = manifest["attributes"].members();
  for (const auto& attribute : given) {
    const std::string& name = attribute.first;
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
  return attrs;
}

Value typed_scalar(const std::string& kind, const Value& given) {
  if (kind == "f32") return given.as_real();
  const int64_t low = kind == "u32" ? 0 : std::numeric_limits<int32_t>::min();
  const int64_t high = low + std::numeric_limits<uint32_t>::max();
  const int64_t value = given.as_int();
  if (value < low || value > high) fail("expected {} to {}, but got {}", low, high, value);
  return value;
}

Dict bind_scalars(const Value& manifest, const Dict& given) {
  Dict scalars;
  for (const auto& declared : manifest["args"].members()) {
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

// Returns each type variable's type.
Dict check_inputs(const Package& package, const Call& call) {
  Dict types;
  Dict first_of_type;
  for (size_t i = 0; i < package.inputs.size(); ++i) {
    const Port& port = package.inputs[i];
    const std::optional<Operand>& input = call.inputs[i];
    if (!input && !port.optional) fail("the input {} is missing", port.key);
    if (!input) continue;
    const Layout& layout = input->layout;
    in_context(port.key, [&] { return layout.shape.count(); });
    const std::string_view type = name_of(layout.dtype);
    const std::vector<std::string> allowed = allowed_types(package, port);
    if (std::ranges::count(allowed, type) == 0) fail("{} is {}, but must be one of {}", port.key, type, join(allowed));
    const Value& earlier = lookup(types, port.dtype);
    if (!earlier.is_defined()) {
      types.emplace_back(port.dtype, type);
      first_of_type.emplace_back(port.dtype, port.key);
    } else if (earlier.as_string() != type) {
      fail("{} is {} and {} is {}, but they must have the same type", lookup(first_of_type, port.dtype).as_string(),
           earlier.as_string(), port.key, type);
    }
    const Value& rank = port.spec["rank"];
    if (rank.is_defined() && rank != layout.shape.rank()) {
      fail("{} is {}, but must have rank {}", port.key, to_string(layout.shape), to_json(rank));
    }
  }
  return types;
}

Value tensor_value(const Port& port, const Operand& tensor) {
  return Dict{{"key", port.key},
              {"role", port.role},
              {"dtype", name_of(tensor.layout.dtype)},
              {"shape", tensor.layout.shape},
              {"strides", tensor.layout.strides},
              {"constant", tensor.constant}};
}

void add_tensor_names(jinja::Scope& scope, const Package& package, const Call& call) {
  List inputs;
  Dict tensors;
  Dict shapes;
  Dict ranks;
  Dict dtypes;
  Dict present;
  for (size_t i = 0; i < package.inputs.size(); ++i) {
    const Port& port = package.inputs[i];
    const std::optional<Operand>& input = call.inputs[i];
    for (const std::string& name : {port.key, port.role}) assign(present, name, input.has_value());
    if (!input) continue;
    const Layout& layout = input->layout;
    inputs.push_back(tensor_value(port, *input));
    for (const std::string& name : {port.key, port.role}) {
      assign(tensors, name, inputs.back());
      assign(shapes, name, layout.shape);
      assign(ranks, name, layout.shape.rank());
      assign(dtypes, name, name_of(layout.dtype));
    }
  }
  scope.set("inputs", inputs);
  scope.set("tensors", tensors);
  scope.set("shapes", shapes);
  scope.set("ranks", ranks);
  scope.set("tensorDtypes", dtypes);
  scope.set("present", present);
}

}  // namespace

Dict derive_into(jinja::Scope& scope, const Value& definitions) {
  Dict derived;
  for (const auto& [name, code] : definitions.members()) {
    derived.emplace_back(name, jinja::evaluate_json(code, scope));
    scope.set(name, derived.back().second);
  }
  return derived;
}

Request bind(const Package& package, const Call& call, const Value& device) {
  const Value& manifest = package.manifest;
  Request request{&package, call.inputs, {}, jinja::Scope(&function_scope()), {}};
  jinja::Scope& scope = request.scope;
  const Dict types = check_inputs(package, call);
  add_tensor_names(scope, package, call);
  scope.set("logicalDtypes", types);
  scope.set("attrs", bind_attributes(manifest, call.attrs));
  scope.set("args", bind_scalars(manifest, call.scalars));
  scope.set("formula", manifest["formula"]);
  scope.set("device", device);
  for (const Value& check : manifest["checks"].items()) {
    if (jinja::evaluate_json(check["that"], scope).truthy()) continue;
    fail("{}", jinja::to_text(jinja::evaluate_json(check["message"], scope)));
  }
  request.derived = derive_into(scope, manifest["derive"]);
  List outputs;
  for (const Port& port : package.outputs) {
    const DType dtype = dtype_named(merged(port.dtype, lookup(types, port.dtype)).as_string());
    const Value shape = jinja::evaluate_json(port.spec["shape"], scope);
    request.outputs.push_back(in_context(port.key, [&] { return Layout(dtype, shape.as_shape()); }));
    outputs.push_back(tensor_value(port, {request.outputs.back()}));
  }
  scope.set("outputs", outputs);
  return request;
}

Layout layout_of(const Value& tensor) {
  return {dtype_named(tensor["dtype"].as_string()), tensor["shape"].as_shape(), tensor["strides"].as_shape()};
}

}  // namespace kernelry
