#include "package/launch.h"

#include "core/json.h"
#include "core/text.h"
#include "jinja/budget.h"
#include "package/families.h"

namespace kernelry {
namespace {

// Moves the tensors of `args` into the ports.
class PortKeys {
 public:
  explicit PortKeys(const Value& manifest) : inputs(manifest["inputs"].items()), outputs(manifest["outputs"].items()) {
    for (const auto& entry : manifest["args"].members()) {
      const bool tensor = merged("tensor", entry.second["kind"]) == "tensor";
      tensor ? in_context("args: " + entry.first, [&] { add(entry.first, entry.second); }) : scalars.push_back(entry);
    }
  }

  List inputs;
  List outputs;
  Dict scalars;

 private:
  static Value* port_with(List& ports, const Value& role) {
    const auto found = std::ranges::find_if(ports, [&](const Value& port) { return port["role"] == role; });
    return found != ports.end() ? &*found : nullptr;
  }

  void add(const std::string& key, const Value& arg) {
    check_fields(arg, {"kind", "semantic", "role", "required", "dtype", "narrowing", "description"});
    const Value role = merged(key, arg["semantic"]);
    const Value* known = port_with(inputs, role) != nullptr ? port_with(inputs, role) : port_with(outputs, role);
    if (known == nullptr && !arg["dtype"].is_defined()) fail("no port has the role '{}'", role.as_string());
    const Value model = known != nullptr ? *known : Dict{{"role", role}, {"dtype", arg["dtype"]}};
    const Value way = merged(known == nullptr || port_with(inputs, role) != nullptr ? "input" : "output", arg["role"]);
    if (way != "input" && way != "output" && way != "inout")
      fail("the role is '{}', but must be input, output or inout", way.as_string());
    Value own = Dict{{"key", key}, {"storage", arg["dtype"]}, {"narrowing", arg["narrowing"]}};
    if (arg["required"].is_defined()) own = merged(own, Dict{{"optional", !arg["required"].truthy()}});
    const auto apply = [&](List& ports, const Value& fields) {
      if (port_with(ports, role) == nullptr) ports.push_back(model);
      Value& port = *port_with(ports, role);
      if (port["key"].is_defined()) fail("{} has the same port", port["key"].as_string());
      port = merged(port, fields);
    };
    if (way != "output") apply(inputs, own);
    if (way != "input") apply(outputs, way == "inout" ? merged(own, Dict{{"updates", key}}) : own);
  }
};

// Constraints may be grouped by attribute or by kind.
Value constraints_by_kind(const Value& constraints) {
  Value by_kind = Dict();
  List required;
  for (const auto& [name, rule] : constraints.members()) {
    if (name == "required" || name == "values" || name == "comparison") {
      by_kind = merged(by_kind, Dict{{name, rule}});
      continue;
    }
    in_context(name, [&, &rule = rule] { check_fields(rule.as_dict(), {"required", "values", "comparison"}); });
    if (rule["required"].truthy()) required.emplace_back(name);
    for (const char* kind : {"values", "comparison"}) {
      if (rule[kind].is_defined()) by_kind = merged(by_kind, Dict{{kind, Dict{{name, rule[kind]}}}});
    }
  }
  return required.empty() ? by_kind : merged(by_kind, Dict{{"required", required}});
}

// Each name that a call may give, with the one that expressions see. An attribute need have no default.
Dict attribute_names(const Value& manifest, const Value& constraints) {
  Dict names;
  const auto add = [&](const Value& name) { assign(names, name.as_string(), name); };
  for (const Value* described : {&manifest["attributeDescriptions"], &constraints["values"]}) {
    for (const auto& member : described->members()) add(member.first);
  }
  std::ranges::for_each(constraints["required"].items(), add);
  const Value& listed = manifest["attributeNames"];
  if (!listed.is(Value::Kind::dict)) std::ranges::for_each(listed.items(), add);
  for (const auto& [left, right] : listed.is(Value::Kind::dict) ? listed.as_dict() : Dict()) {
    const Value seen = manifest["attributes"][right.as_string()].is_defined() ? right : left;
    assign(names, left, seen);
    assign(names, right.as_string(), seen);
  }
  return names;
}

// A set's name may stand for the list, or in it.
List spelled_bindings(const Value& bindings, const Value& sets, int depth = 0) {
  if (depth > kMaxNesting) fail("bindingSets name each other in a circle");
  if (bindings.is(Value::Kind::dict)) {
    jinja::spend_on(bindings);
    return {bindings};
  }
  if (bindings.is(Value::Kind::string)) {
    jinja::spend_on(bindings);
    if (!sets[bindings.as_string()].is_defined()) fail("bindingSets has no '{}'", bindings.as_string());
    return spelled_bindings(sets[bindings.as_string()], sets, depth + 1);
  }
  List all;
  for (const Value& item : bindings.items())
    std::ranges::copy(spelled_bindings(item, sets, depth + 1), std::back_inserter(all));
  return all;
}

// Hints for another runtime are dropped.
List restated_passes(const Value& passes, const Value& inherited, const Value& sets) {
  List restated;
  for (const Value& pass : passes.as_list()) {
    check_fields(pass["source"], {"shader", "inputs"});
    check_fields(pass["repeat"], {"count", "index", "passes"});
    const Value bindings = pass["bindings"].is_defined() ? pass["bindings"] : inherited;
    const Value inner = merged(pass["repeat"]["passes"], pass["passes"]);
    Value own = without(pass, {"name", "viewAlias", "profile", "submitAfter", "subgroupCollectivesWidth", "bindings"});
    own = merged(own, Dict{{"shader", pass["source"]["shader"]}});
    if (inner.is_defined()) own = merged(own, Dict{{"passes", restated_passes(inner, bindings, sets)}});
    if (!inner.is_defined() && bindings.is_defined())
      own = merged(own, Dict{{"bindings", spelled_bindings(bindings, sets)}});
    restated.push_back(own);
  }
  return restated;
}

Value restated_variant(const Value& variant, const Value& sets) {
  if (!variant["passes"].is_defined()) return variant;
  return in_context(merged("variants", variant["id"]).as_string(), [&] {
    const List passes = restated_passes(variant["passes"], variant["bindings"], sets);
    return merged(without(variant, {"bindings"}), Dict{{"passes", passes}});
  });
}

bool has_bindings(const Value& holder) {
  return holder["bindings"].is_defined() || std::ranges::any_of(holder["passes"].items(), has_bindings);
}

}  // namespace

bool is_launch_manifest(const Value& manifest) {
  const auto is_tensor = [](const auto& arg) { return arg.second["kind"] == "tensor"; };
  return manifest["bindingSets"].is_defined() || manifest["variantFamilies"].is_defined() ||
         std::ranges::any_of(manifest["args"].members(), is_tensor) ||
         std::ranges::any_of(manifest["variants"].items(), has_bindings);
}

Value from_launch(const Value& manifest) {
  const jinja::Budget budget;
  List variants = manifest["variants"].items();
  for (const Value& family : manifest["variantFamilies"].items()) {
    std::ranges::copy(in_context("variantFamilies", [&] { return variants_of_family(family); }),
                      std::back_inserter(variants));
  }
  for (Value& variant : variants) variant = restated_variant(variant, manifest["bindingSets"]);
  const PortKeys ports(manifest);
  const Value constraints =
      in_context("attributeConstraints", [&] { return constraints_by_kind(manifest["attributeConstraints"]); });
  return merged(without(manifest, {"args", "attributeConstraints", "attributeNames", "bindingSets", "variantFamilies"}),
                Dict{{"inputs", ports.inputs},
                     {"outputs", ports.outputs},
                     {"args", ports.scalars},
                     {"attributeConstraints", constraints},
                     {"attributeNames", attribute_names(manifest, constraints)},
                     {"variants", variants}});
}

}  // namespace kernelry
