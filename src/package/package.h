// A kernel package: its manifest, checked and indexed, and its files.
#pragma once

#include "package/files.h"

namespace kernelry {

struct Port {
  std::string role;   // the ONNX name
  std::string key;    // the call key
  std::string dtype;  // a type variable, or a type
  bool optional = false;
  Value spec;  // its object in the manifest

  // What an operator needs of an input: its data on the device, its values when it is bound, or only its shape.
  enum class Use : uint8_t { data, values, shape };
  Use use = Use::data;
};

struct Variant {
  std::string id;
  std::string backend;
  Value spec;
};

struct Package {
  std::string name;  // with its domain
  int64_t version = 1;
  Value manifest;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Variant> variants;  // by falling priority, ties in file order
  std::shared_ptr<const PackageFiles> files;
};

// `manifest` has been extended already. Throws for one that is malformed or has an unknown field.
std::shared_ptr<const Package> make_package(const Value& manifest, std::shared_ptr<const PackageFiles> files);

// The port at `index`. A variadic last port stands for any number, named by its keys or with a number after its own.
// `what` is "inputs" or "outputs", for the error when there are too many.
Port port_at(const std::vector<Port>& ports, size_t index, std::string_view what);

// What the operator needs of the input at `index`, which must exist.
inline Port::Use use_of(const Package& package, size_t index) {
  return package.inputs[std::min(index, package.inputs.size() - 1)].use;
}

// The input that an attribute of this name stands for.
std::optional<size_t> port_of_attribute(const Package& package, std::string_view name);

// The port with that call key or ONNX name; failing that, in any letter case; failing that, a sole port if the
// name is `generic` ("x" for inputs, "y" for outputs).
std::optional<size_t> find_port(const std::vector<Port>& ports, std::string_view name, std::string_view generic);

// Whether the input of that name is needed on the host, because shapes depend on it.
inline bool needs_values(const Package& package, std::string_view name) {
  const std::optional<size_t> port = find_port(package.inputs, name, "x");
  return port && use_of(package, *port) == Port::Use::values;
}

// Throws for a name that is none of the package's outputs.
size_t output_index(const Package& package, std::string_view name);

// The types that a port takes.
std::vector<std::string> allowed_types(const Package& package, const Port& port);

}  // namespace kernelry
