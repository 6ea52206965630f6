// A kernel package: its manifest, checked and indexed, and its files.
#pragma once

#include "kernelry/dtype.h"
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

  std::optional<DType> storage = {};   // that the shaders want, where it is not the usual one
  std::optional<size_t> updates = {};  // of an output: the input whose elements it starts with
};

struct Variant {
  std::string id;
  std::string backend;
  Value spec;

  bool composed() const { return backend == "any"; }
  bool runs_on(std::string_view kind) const { return backend == kind || composed(); }
  // Whether all its tensors must be dense. On the CPU the kernel says so, for each input.
  bool wants_dense() const { return backend == "webgpu" && !spec["strided"].truthy(); }
};

struct Package {
  bool has_backend(std::string_view kind) const {
    return std::ranges::any_of(variants, [&](const Variant& variant) { return variant.runs_on(kind); });
  }

  std::string name;  // with its domain
  int64_t version = 1;
  bool launch = false;  // of spec 1.0, so that `manifest` restates what is `written`
  bool counts = false;  // whether it has counted outputs, and so a last one for their sizes
  Value written;
  Value manifest;
  std::vector<Port> inputs;
  std::vector<Port> outputs;
  std::vector<Variant> variants;  // by falling priority, ties in file order
  std::shared_ptr<const PackageFiles> files;

  mutable std::string digest = {};  // only for digest_of_package()
};

// Throws for a manifest that is malformed or has an unknown field. `metadata` is a published package's.
std::shared_ptr<const Package> read_package(const std::shared_ptr<const PackageFiles>& files,
                                            const Value& metadata = {});

// The port at `index`. A variadic last port stands for any number, named by its keys or with a number after its own.
// `what` is "inputs" or "outputs", for the error when there are too many.
Port port_at(const std::vector<Port>& ports, size_t index, std::string_view what);

// Of the input at `index`, which must exist. The last port may stand for many.
inline const Port& input_port(const Package& package, size_t index) {
  return package.inputs[std::min(index, package.inputs.size() - 1)];
}
inline Port::Use use_of(const Package& package, size_t index) { return input_port(package, index).use; }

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
