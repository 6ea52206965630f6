// Where kernels run: the CPU, or a GPU through WebGPU.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "kernelry/tensor.h"
#include "kernelry/value.h"

namespace kernelry {

class Backend;

struct DeviceOptions {
  // CPU: 0 follows the process's affinity and quota.
  int threads = 0;
  // CPU: one of instruction_sets(); empty takes the best.
  std::string isa = {};
  // WebGPU: "adapter" asks for all the adapter has; "default" for no more than a plain browser gives.
  std::string limits = "adapter";
  // The file of the table that `kernelry tune` writes, or "none". Empty takes the user's own, if there is one.
  std::string tuning = {};
};

// Copies share the device. It may be used from several threads.
class Device {
 public:
  // "cpu", "webgpu", or "auto": a hardware GPU if there is one, else the CPU.
  explicit Device(std::string_view kind = "auto", const DeviceOptions& options = {});
  // The process's shared device of that kind, with the default options. One that is lost is opened again.
  static Device shared(std::string_view kind = "auto");

  // "cpu" or "webgpu".
  const std::string& kind() const;
  // What manifests see as `device`: the kind, the name, and threads or features and limits.
  const Value& info() const;

  // Copies host memory to the device. On the CPU, kernels pack such a tensor once and keep the result with it.
  Tensor tensor(const View& host) const;
  // Waits until all calls made so far have finished.
  void synchronize() const;

  // How many shaders this device has compiled so far.
  int64_t shaders_compiled() const;

  Backend& backend() const { return *backend_; }

 private:
  std::shared_ptr<Backend> backend_;
};

// The instruction sets that this CPU has and the kernels were built for, best first.
std::vector<std::string> instruction_sets();

// The info() of the CPU and of WebGPU; for one that cannot be opened, its "kind" and the "error" that says why.
List describe_devices();

}  // namespace kernelry
