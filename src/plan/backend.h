// What the CPU and WebGPU back ends offer to the runtime.
#pragma once

#include "core/storage.h"
#include "kernelry/kernel.h"
#include "plan/choice.h"

namespace kernelry {

// A request and its variant, ready to run any number of times, from any thread.
class Executable {
 public:
  virtual ~Executable() = default;

  // One entry for each port, null where there is none. The tensors have the layouts that were bound, and the
  // destinations have been checked.
  virtual std::vector<Tensor> run(std::span<const Argument* const> inputs,
                                  std::span<const Destination* const> destinations) const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Value& info() const = 0;
  virtual Tensor upload(const View& host) = 0;
  virtual void synchronize() = 0;

  // Whether calls can use the tensor.
  virtual bool reaches(const Tensor& tensor) const = 0;
  // The layout in which kernels get an input that the caller has on the host.
  virtual Layout layout_for(const Layout& host) const = 0;

  // The executable must not outlive the back end.
  virtual std::unique_ptr<Executable> prepare(const Request& request, const Choice& choice) = 0;
};

// The host memory of a tensor argument that is not on a GPU.
inline View host_view(const Argument& argument) {
  const auto* view = std::get_if<View>(&argument.value);
  return view != nullptr ? *view : std::get<Tensor>(argument.value).view();
}

inline Tensor tensor_of(const Destination& destination) {
  const auto* view = std::get_if<MutableView>(&destination.memory);
  return view != nullptr ? Tensor(std::make_shared<HostStorage>(view->data), *view)
                         : std::get<Tensor>(destination.memory);
}

}  // namespace kernelry
