// The interface of CPU kernels, built-in or a program's own.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "kernelry/value.h"
#include "kernelry/view.h"

namespace kernelry {

// A call that has passed the manifest's checks. Tensors are in the order of the manifest's ports.
struct CpuKernelInfo {
  Value attrs;                                // with the defaults filled in
  Value derived;                              // what the manifest and the variant derive
  std::vector<std::optional<Layout>> inputs;  // empty where an optional input is absent
  std::vector<Layout> outputs;                // dense, unless the manifest has outputStrides; empty if not wanted
  int threads = 1;
  int64_t isa = 0;  // the device's Highway target
};

// What the device lends to a running kernel.
class CpuContext {
 public:
  virtual ~CpuContext() = default;

  // Calls task(i) once for each i below count, on the device's threads, and rethrows what one of them throws.
  template <class Task>
  void parallel_for(size_t count, const Task& task) {
    if (count == 1) return task(size_t{0});
    run_tasks(count, [](const void* state, size_t i) { (*static_cast<const Task*>(state))(i); }, &task);
  }

  // The calling thread's scratch memory, aligned to 64 bytes and valid until that thread asks again.
  virtual void* scratch(size_t bytes) = 0;

  // Memory that lives as long as a constant input and that `fill` writes once for each `key`: packed weights.
  // Null when the input is not constant.
  virtual const void* packed(size_t input, std::string_view key, size_t bytes,
                             const std::function<void(void*)>& fill) = 0;

 private:
  virtual void run_tasks(size_t count, void (*task)(const void*, size_t), const void* state) = 0;
};

// Made once for each distinct call, then executed any number of times, also concurrently.
class CpuKernel {
 public:
  virtual ~CpuKernel() = default;

  // An input for which this is false arrives dense, copied if need be.
  virtual bool takes_strided(size_t /*input*/) const { return false; }

  // An input has no data if it is absent, or used for its values or its shape.
  // Outputs never overlap inputs, but an input that an output `updates` is that output. Not called when every output is
  // empty.
  virtual void execute(std::span<const View> inputs, std::span<const MutableView> outputs,
                       CpuContext& context) const = 0;
};

using CpuKernelFactory = std::function<std::unique_ptr<CpuKernel>(const CpuKernelInfo&)>;

// A manifest's variant {"backend": "cpu", "kernel": name} then runs what the factory makes.
void register_cpu_kernel(std::string_view name, CpuKernelFactory factory);

}  // namespace kernelry
