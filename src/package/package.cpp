#include "package/package.h"

#include <charconv>
#include <functional>

#include "core/json.h"
#include "core/text.h"
#include "kernelry/dtype.h"

namespace kernelry {
namespace {

std::string text_field(const Value& object, std::string_view name, const Value& fallback = {}) {
  return in_context(name, [&] { return merged(fallback, object[name]).as_string(); });
}

Port::Use use_named(const std::string& name) {
  if (name == "data") return Port::Use::data;
  if (name == "values") return Port::Use::values;
  if (name != "shape") fail("the use is '{}', but must be 'data', 'values' or 'shape'", name);
  return Port::Use::shape;
}

// The place of `name` among a variadic port's tensors.
std::optional<size_t> find_variadic(const Port& port, const std::string& name) {
  const List& keys = port.spec["variadic"].items();
  if (const auto found = std::ranges::find(keys, Value(name)); found != keys.end()) return found - keys.begin();
  const std::string stem = lower_case(port.role);
  uint16_t index = 0;
  const char* end = name.data() + name.size();
  if (!port.spec["variadic"].is_defined() || !name.starts_with(stem)) return std::nullopt;
  const auto parsed = std::from_chars(name.data() + stem.size(), end, index);
  return parsed.ec == std::errc() && parsed.ptr == end ? std::optional<size_t>(index) : std::nullopt;
}

std::vector<Port> read_ports(const Value& list) {
  std::vector<Port> ports;
  for (const Value& spec : list.items()) {
    check_fields(spec, {"role", "key", "dtype", "description", "optional", "rank", "shape", "use", "dense",
                        "anyAddress", "variadic", "count"});
    const std::string role = text_field(spec, "role");
    const Port port{role,
                    text_field(spec, "key", role),
                    text_field(spec, "dtype"),
                    spec["optional"].truthy(),
                    spec,
                    use_named(text_field(spec, "use", "data"))};
    if (!ports.empty() && ports.back().spec["variadic"].is_defined()) fail("only the last port can be variadic");
    if (std::ranges::count(ports, role, &Port::role) + std::ranges::count(ports, port.key, &Port::key) > 0) {
      fail("two ports are called {}", role);
    }
    ports.push_back(port);
  }
  return ports;
}

void check_passes(const Value& passes) {
  for (const Value& pass : passes.as_list()) {
    check_fields(pass, {"id", "forEach", "when", "passes", "shader", "constants", "operands", "uniforms", "dispatch"});
    if (pass["passes"].is_defined()) {
      check_passes(pass["passes"]);
    } else {
      text_field(pass, "shader");
      in_context("dispatch",
                 [&] { check_fields(pass["dispatch"].as_dict(), {"workgroups", "threads", "workgroupSize"}); });
    }
  }
}

Variant read_variant(const Value& own, const Value& manifest) {
  const Value& base = own["extends"].is_defined() ? manifest["variantBases"][text_field(own, "extends")] : own;
  if (!base.is_defined()) fail("variantBases has no '{}'", own["extends"].as_string());
  const Value spec = merged(base, own);
  check_fields(spec, {"id", "extends", "description", "backend", "priority", "requires", "when", "demoteWhen",
                      "tunables", "derive", "constants", "kernel", "strided", "intermediates", "passes"});
  check_fields(spec["requires"], {"features", "limits"});
  const Variant variant{text_field(spec, "id"), text_field(spec, "backend", "webgpu"), spec};
  if (variant.backend == "cpu") {
    text_field(spec, "kernel");
  } else if (variant.backend == "webgpu") {
    in_context("passes", [&] { check_passes(spec["passes"]); });
  } else {
    fail("the backend is '{}', but must be 'cpu' or 'webgpu'", variant.backend);
  }
  return variant;
}

std::vector<Variant> read_variants(const Value& manifest) {
  std::vector<Variant> variants;
  for (const Value& spec : manifest["variants"].as_list()) {
    const std::string id = text_field(spec, "id");
    if (std::ranges::count(variants, id, &Variant::id) > 0) fail("two have the id '{}'", id);
    variants.push_back(in_context(id, [&] { return read_variant(spec, manifest); }));
  }
  if (variants.empty()) fail("there are none");
  std::ranges::stable_sort(variants, std::greater(),
                           [](const Variant& v) { return merged(0, v.spec["priority"]).as_int(); });
  return variants;
}

void check_scalar(const Value& spec) {
  check_fields(spec, {"kind", "description", "required"});
  const std::string kind = text_field(spec, "kind");
  if (kind != "u32" && kind != "i32" && kind != "f32") fail("the kind is '{}', but must be u32, i32 or f32", kind);
}

void check_contract(const Package& package) {
  if (package.outputs.empty()) fail("there are no outputs");
  for (const auto* ports : {&package.inputs, &package.outputs}) {
    for (const Port& port : *ports) {
      in_context(port.role, [&] { std::ranges::for_each(allowed_types(package, port), dtype_named); });
    }
  }
  for (const Port& port : package.outputs) {
    if (!port.spec["shape"].is_defined()) fail("outputs: {0}: the output {0} has no shape", port.role);
  }
  for (const auto& scalar : package.manifest["args"].members())
    in_context("args: " + scalar.first, [&] { check_scalar(scalar.second); });
  check_fields(package.manifest["attributeConstraints"], {"values", "required"});
  for (const Value& check : package.manifest["checks"].items()) check_fields(check, {"that", "message"});
}

}  // namespace

std::shared_ptr<const Package> make_package(const Value& manifest, std::shared_ptr<const PackageFiles> files) {
  check_fields(manifest, {"extends",
                          "domain",
                          "name",
                          "version",
                          "sinceVersion",
                          "description",
                          "license",
                          "inputs",
                          "outputs",
                          "typeConstraints",
                          "types",
                          "outputStrides",
                          "views",
                          "fault",
                          "grows",
                          "args",
                          "attributes",
                          "attributeDescriptions",
                          "attributeConstraints",
                          "tunables",
                          "tunableDescriptions",
                          "checks",
                          "derive",
                          "constants",
                          "formula",
                          "variantBases",
                          "variants"});
  auto package = std::make_shared<Package>();
  package->name = text_field(manifest, "domain", "ai.onnx") + "." + text_field(manifest, "name");
  package->version = in_context("version", [&] { return merged(1, manifest["version"]).as_int(); });
  package->manifest = manifest;
  package->inputs = in_context("inputs", [&] { return read_ports(manifest["inputs"]); });
  package->outputs = in_context("outputs", [&] { return read_ports(manifest["outputs"]); });
  package->variants = in_context("variants", [&] { return read_variants(manifest); });
  package->files = std::move(files);
  check_contract(*package);
  return package;
}

Port port_at(const std::vector<Port>& ports, size_t index, std::string_view what) {
  const bool variadic = !ports.empty() && ports.back().spec["variadic"].is_defined();
  if (!variadic && index >= ports.size())
    fail("there are {} {}, but the operator has {}", index + 1, what, ports.size());
  if (!variadic || index + 1 < ports.size()) return ports[index];
  Port port = ports.back();
  const size_t place = index + 1 - ports.size();
  const List& keys = port.spec["variadic"].as_list();
  port.role += std::to_string(place);
  port.key = place < keys.size() ? keys[place].as_string() : port.role;
  return port;
}

std::optional<size_t> port_of_attribute(const Package& package, std::string_view name) {
  for (size_t i = 0; i < package.inputs.size(); ++i) {
    if (package.inputs[i].use == Port::Use::values && package.inputs[i].role == name) return i;
  }
  return std::nullopt;
}

std::optional<size_t> find_port(const std::vector<Port>& ports, std::string_view name, std::string_view generic) {
  for (size_t i = 0; i < ports.size(); ++i) {
    if (ports[i].key == name || ports[i].role == name) return i;
  }
  const std::string lower = lower_case(name);
  for (size_t i = 0; i < ports.size(); ++i) {
    if (lower_case(ports[i].key) == lower || lower_case(ports[i].role) == lower) return i;
  }
  if (const auto place = ports.empty() ? std::nullopt : find_variadic(ports.back(), lower))
    return ports.size() - 1 + *place;
  const bool sole = !ports.empty() && std::all_of(ports.begin() + 1, ports.end(), std::mem_fn(&Port::optional));
  return sole && lower == generic ? std::optional<size_t>(0) : std::nullopt;
}

size_t output_index(const Package& package, std::string_view name) {
  if (const auto index = find_port(package.outputs, name, "y")) return *index;
  std::vector<std::string> keys;
  for (const Port& port : package.outputs) keys.push_back(port.key);
  fail("there is no output '{}', only {}", name, join(keys));
}

std::vector<std::string> allowed_types(const Package& package, const Port& port) {
  const Value& constraint = package.manifest["typeConstraints"][port.dtype];
  if (!constraint.is_defined()) return {port.dtype};
  static const Dict kSets{{"floats", List{"float32", "float16", "bfloat16", "float64"}},
                          {"signed", List{"int64", "int32", "int16", "int8"}},
                          {"unsigned", List{"uint64", "uint32", "uint16", "uint8"}},
                          {"numbers", List{"floats", "signed", "unsigned"}},
                          {"all", List{"numbers", "bool"}}};
  std::vector<std::string> names;
  const std::function<void(const Value&)> add = [&](const Value& types) {
    if (types.is(Value::Kind::list)) return void(std::ranges::for_each(types.as_list(), add));
    const Value& set = lookup(kSets, types.as_string());
    set.is_defined() ? add(set) : names.push_back(types.as_string());
  };
  add(constraint);
  return names;
}

}  // namespace kernelry
