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

// The port with that call key or ONNX name; failing that, in any letter case; failing that, a sole port if the
// name is `generic` ("x" for inputs, "y" for outputs).
std::optional<size_t> find_port(const std::vector<Port>& ports, std::string_view name, std::string_view generic);

// Throws for a name that is none of the package's outputs.
size_t output_index(const Package& package, std::string_view name);

// The types that a port takes.
std::vector<std::string> allowed_types(const Package& package, const Port& port);

}  // namespace kernelry
