#include "package/package.h"

#include <charconv>
#include <functional>

#include "core/json.h"
#include "core/text.h"
#include "package/blame.h"
#include "package/launch.h"
#include "package/published.h"
#include "package/stored_types.h"
#include "package/variants.h"

namespace kernelry {
namespace {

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

void read_storage(Port& port) {
  const Value narrowing = merged("checked", port.spec["narrowing"]);
  if (narrowing != "checked" && narrowing != "saturating")
    fail("narrowing is '{}', but must be checked or saturating", narrowing.as_string());
  const std::string storage = text_field(port.spec, "storage", port.dtype);
  if (storage != port.dtype) port.storage = dtype_or_scalar_named(storage);
}

// `inputs` are those that an output may update.
std::vector<Port> read_ports(const Value& list, const std::vector<Port>& inputs, bool launch) {
  std::vector<Port> ports;
  for (const Value& spec : list.items()) {
    check_fields(launch ? without(spec, {"storage", "narrowing"}) : spec,
                 {"role", "key", "dtype", "description", "optional", "rank", "shape", "use", "dense", "anyAddress",
                  "variadic", "count", "updates", "packed", "counted"});
    if (launch && (spec["use"].is_defined() || spec["variadic"].is_defined()))
      fail("spec 1.0 has neither 'use' nor 'variadic'");
    if (launch && spec["packed"].is_defined()) fail("spec 1.0 has no 'packed'");
    const std::string role = text_field(spec, "role");
    Port port{role,
              text_field(spec, "key", role),
              text_field(spec, "dtype"),
              spec["optional"].truthy(),
              spec,
              use_named(text_field(spec, "use", "data"))};
    in_context(role, [&] { read_storage(port); });
    if (spec["updates"].is_defined()) {
      port.updates = find_port(inputs, text_field(spec, "updates"), "");
      if (!port.updates) fail("{}: there is no input '{}' to update", role, text_field(spec, "updates"));
      if (inputs[*port.updates].spec["packed"].truthy()) fail("{}: a packed input cannot be updated", role);
    }
    if (!ports.empty() && ports.back().spec["variadic"].is_defined()) fail("only the last port can be variadic");
    if (std::ranges::count(ports, role, &Port::role) + std::ranges::count(ports, port.key, &Port::key) > 0) {
      fail("two ports are called {}", role);
    }
    ports.push_back(port);
  }
  return ports;
}

// Kernels write the sizes of counted outputs into one more, which the manifest does not list.
void add_count_port(Package& package) {
  std::vector<Port>& ports = package.outputs;
  package.counts = std::ranges::any_of(ports, [](const Port& port) { return port.spec["counted"].is_defined(); });
  if (!package.counts) return;
  if (package.launch || ports.back().spec["variadic"].is_defined() || find_port(ports, "count", ""))
    fail("beside a counted output none can be variadic or be called count");
  const Dict spec{{"shape", List{ports.size()}}, {"description", "The size of each output that depends on the data."}};
  ports.push_back({"count", "count", "uint32", true, spec});
}

void check_scalar(const Value& spec) {
  check_fields(spec, {"kind", "semantic", "role", "description", "required", "oneOf"});
  const std::string kind = text_field(spec, "kind");
  if (kind != "u32" && kind != "i32" && kind != "f32" && kind != "bool" && kind != "string")
    fail("the kind is '{}', but must be tensor, u32, i32, f32, bool or string", kind);
}

void check_contract(const Package& package) {
  if (package.outputs.empty()) fail("there are no outputs");
  for (const auto* ports : {&package.inputs, &package.outputs}) {
    for (const Port& port : *ports) {
      in_context(port.role, [&] { std::ranges::for_each(allowed_types(package, port), dtype_named); });
    }
  }
  for (const Port& port : package.outputs) {
    if (port.spec["packed"].truthy()) fail("outputs: {}: only an input can be packed", port.role);
    if (!package.launch && !port.spec["shape"].is_defined())
      fail("outputs: {0}: the output {0} has no shape", port.role);
  }
  for (const auto& scalar : package.manifest["args"].members())
    in_context("args: " + scalar.first, [&] { check_scalar(scalar.second); });
  check_fields(package.manifest["attributeConstraints"], {"values", "required", "comparison"});
  for (const Value& check : package.manifest["checks"].items()) check_fields(check, {"that", "message"});
}

std::shared_ptr<Package> make_package(const Value& written, const Value& metadata) {
  const bool launch = metadata["webgpu"]["manifestSpec"] == kLaunchSpec || is_launch_manifest(written);
  const Value manifest = launch ? from_launch(written) : written;
  check_fields(manifest, {"extends",
                          "domain",
                          "name",
                          "version",
                          "sinceVersion",
                          "description",
                          "license",
                          "conformance",
                          "inputs",
                          "outputs",
                          "typeConstraints",
                          "types",
                          "outputStrides",
                          "views",
                          "fault",
                          "grows",
                          "random",
                          "sessionOnly",
                          "args",
                          "attributes",
                          "attributeNames",
                          "attributeDescriptions",
                          "attributeConstraints",
                          "tunables",
                          "tunableValues",
                          "tunableDescriptions",
                          "checks",
                          "derive",
                          "constants",
                          "formula",
                          "variantBases",
                          "variants"});
  auto package = std::make_shared<Package>();
  package->name = text_field(manifest, "domain", "ai.onnx") + "." + text_field(manifest, "name");
  package->version =
      in_context("version", [&] { return merged(merged(1, metadata["version"]), manifest["version"]).as_int(); });
  package->launch = launch;
  package->written = written;
  package->manifest = manifest;
  package->inputs = in_context("inputs", [&] { return read_ports(manifest["inputs"], {}, launch); });
  package->outputs = in_context("outputs", [&] { return read_ports(manifest["outputs"], package->inputs, launch); });
  in_context("outputs", [&] { add_count_port(*package); });
  package->variants = in_context("variants", [&] { return read_variants(manifest); });
  check_contract(*package);
  return package;
}

}  // namespace

std::shared_ptr<const Package> read_package(const std::shared_ptr<const PackageFiles>& files, const Value& metadata) {
  const Value manifest = files->read_json("manifest.json");
  const auto package = blaming(*files, "manifest.json", Blame::file, [&] { return make_package(manifest, metadata); });
  package->files = files;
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
  static const Dict kSets{
      {"floats", List{"float32", "float16", "bfloat16", "float64"}},
      {"signed", List{"int64", "int32", "int16", "int8"}},
      {"unsigned", List{"uint64", "uint32", "uint16", "uint8"}},
      {"numbers", List{"floats", "signed", "unsigned"}},
      {"all", List{"numbers", "bool"}},
      {"float8s", List{"float8e4m3fn", "float8e4m3fnuz", "float8e5m2", "float8e5m2fnuz"}},
      {"subbytes", List{"float6e2m3", "float6e3m2", "float4e2m1", "int4", "uint4", "int2", "uint2"}},
      {"tiny", List{"float8s", "float8e8m0", "subbytes"}}};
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
