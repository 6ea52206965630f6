// An operator on a device, ready to be called.
#pragma once

#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "kernelry/device.h"

namespace kernelry {

class Kernel;
struct Package;
struct PreparedCall;

// A tensor or a scalar argument, under its ONNX name or its call key. An input that shapes depend on, such as `axes`,
// may also be a number or a list.
struct Argument {
  std::string_view key;
  std::variant<View, Tensor, Value> value;
};

// Dense memory that receives an output. It may overlap an input.
struct Destination {
  std::string_view key;
  std::variant<MutableView, Tensor> memory;
};

struct CallOptions {
  Dict attrs = {};
  std::vector<Destination> outputs = {};
  std::string variant = {};              // forces one of Kernel::variants()
  Dict tunables = {};                    // overrides the manifest's
  std::vector<std::string> wanted = {};  // optional outputs to compute, beside those that have a destination
  int opset = 0;                         // of ai.onnx, for operators whose meaning has changed; 0 is the newest
  // By output, {"shape", "dtype"} or either. They are checked, and serve where a package does not derive them.
  Dict declared = {};
};

struct LoadOptions {
  int version = 0;                  // the contract's; 0 takes any
  bool verify_hashes = true;        // of a published package's files
  std::string expected_op_id = {};  // such as "ai.onnx.Gemm"; empty takes any
};

// A call's outputs. They stay on the device when an input or a destination is there, and else are on the host.
class Results {
 public:
  Results(std::shared_ptr<const Package> package, std::vector<Tensor> tensors)
      : package_(std::move(package)), tensors_(std::move(tensors)) {}

  // By ONNX name or call key.
  const Tensor& operator[](std::string_view key) const;
  // The call key of the output at that index.
  std::string key(size_t index) const;
  // In the operator's order. An optional output that was not wanted has no storage.
  const std::vector<Tensor>& tensors() const { return tensors_; }

 private:
  std::shared_ptr<const Package> package_;
  std::vector<Tensor> tensors_;
};

// A call that is checked once, and then runs any number of times on what its tensors hold by then. Copies are the same
// call.
class BoundCall {
 public:
  // Where all tensors are on a GPU it does not wait, not even to check indices. The CPU throws their fault at once.
  void start() const;
  // Gives the outputs, which the next start() writes again, or throws the first fault since the last wait().
  Results wait() const;

 private:
  friend class Kernel;
  BoundCall(const Kernel& kernel, std::shared_ptr<const PreparedCall> prepared, std::span<const Argument> arguments,
            const CallOptions& options);

  struct State;
  std::shared_ptr<State> state_;
};

// Copies share the cache of prepared calls. It may be called from several threads.
class Kernel {
 public:
  Kernel(std::shared_ptr<const Package> package, const Device& device);

  Results operator()(std::span<const Argument> arguments, const CallOptions& options = {}) const;
  Results operator()(std::initializer_list<Argument> arguments, const CallOptions& options = {}) const {
    return (*this)(std::span(arguments.begin(), arguments.size()), options);
  }

  // The memory of views must outlive the result. Inputs that shapes depend on are read now.
  BoundCall bind(std::span<const Argument> arguments, const CallOptions& options = {}) const;
  BoundCall bind(std::initializer_list<Argument> arguments, const CallOptions& options = {}) const {
    return bind(std::span(arguments.begin(), arguments.size()), options);
  }

  // Does all that such a call needs to be fast from the first time on, without reading the tensors that it would run
  // on.
  void compile(std::span<const Argument> arguments, const CallOptions& options = {}) const;

  // What such a call would do, without running it: "variant", "tuned", "passedOver", "eligible", "outputs",
  // "dispatches".
  Value explain(std::span<const Argument> arguments, const CallOptions& options = {}) const;
  Value explain(std::initializer_list<Argument> arguments, const CallOptions& options = {}) const {
    return explain(std::span(arguments.begin(), arguments.size()), options);
  }

  // The ids of the variants that this device can run.
  std::vector<std::string> variants() const;

  // Such as "ai.onnx.Gemm".
  const std::string& name() const;
  const Device& device() const;
  const Package& package() const { return *shared_package(); }
  const std::shared_ptr<const Package>& shared_package() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// `name` is one of list_kernels() or the path of a package's folder. `version` is the contract's; 0 takes any.
Kernel get_kernel(std::string_view name, const Device& device, int version = 0);
Kernel get_kernel(std::string_view name, std::string_view device = "auto", int version = 0);
Kernel get_kernel(std::string_view name, const Device& device, const LoadOptions& options);

// The built-in and the registered operators, sorted.
std::vector<std::string> list_kernels();

// Adds an operator to list_kernels(), given the text of its manifest.
void register_package(std::string_view manifest);

}  // namespace kernelry
