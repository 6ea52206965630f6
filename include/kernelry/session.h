// An ONNX model on a device, ready to be run.
#pragma once

#include <optional>

#include "kernelry/kernel.h"

namespace kernelry {

struct SessionOptions {
  // Whether constants are folded and operators fused.
  bool optimize = true;
  // Whether a node that WebGPU cannot run goes to the CPU, with a warning; else it is an error.
  bool fallback = true;
  // Folders of packages for the model's nodes. One is preferred to a built-in operator or a function of the model that
  // has its name, and its nodes are not fused.
  std::vector<std::string> packages = {};
  // The same for packages that are loaded already, on any device.
  std::vector<Kernel> kernels = {};
};

// An input or an output as the model declares it.
struct TensorInfo {
  std::string name;
  DType dtype = DType::float32;
  // For each axis its size, its symbol, or null. Nothing if not even the rank is given.
  std::optional<List> shape;
  // It may be a sequence of such tensors, and it may be without a value; see sequence.h.
  bool sequence = false;
  bool optional = false;
};

// Copies share the session. It may be run from several threads.
class InferenceSession {
 public:
  // Large weights are used where they lie in the file, which therefore must not be overwritten meanwhile.
  explicit InferenceSession(const std::string& path, const Device& device = Device::shared(),
                            const SessionOptions& options = {});
  // The bytes are copied, unless there is an `owner` that keeps them.
  static InferenceSession from_bytes(std::string_view bytes, const Device& device = Device::shared(),
                                     const SessionOptions& options = {}, std::shared_ptr<const void> owner = nullptr);

  // The outputs of those names, or with no names all of them. They stay on the device when a feed is there.
  std::vector<Tensor> run(const std::vector<std::string>& names, const std::vector<Argument>& feeds) const;
  // The same, with some outputs bound to dense memory, which they must fit exactly. That may be a feed's: a key-value
  // cache then grows in place. They are written whether `names` has them or not. The other results come to the host.
  std::vector<Tensor> run(const std::vector<std::string>& names, const std::vector<Argument>& feeds,
                          const std::vector<Destination>& bound) const;

  const std::vector<TensorInfo>& get_inputs() const;
  const std::vector<TensorInfo>& get_outputs() const;
  // Inputs that have a default.
  const std::vector<TensorInfo>& get_overridable_initializers() const;

  // After rewriting, in order: "name", "op", "device", "inputs", "outputs", "attrs", the operators that were "fused",
  // and any "subgraphs".
  List nodes() const;
  // One for each operator that falls back to the CPU.
  const std::vector<std::string>& warnings() const;

  // Runs the model for about `seconds`, or once, and gives each kernel that runs: its "name", "op", "device",
  // "variant", the shapes of its "inputs" and "outputs", and its median time in "seconds". Views and host arithmetic
  // run none.
  List profile(const std::vector<Argument>& feeds, double seconds = 0) const;

  const Device& device() const;

  // For kernelry's own tools.
  struct State;
  const std::shared_ptr<State>& state() const { return state_; }

 private:
  explicit InferenceSession(std::shared_ptr<State> state) : state_(std::move(state)) {}
  std::shared_ptr<State> state_;
};

}  // namespace kernelry
