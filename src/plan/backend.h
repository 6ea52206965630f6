// What the CPU and WebGPU back ends offer to the runtime.
#pragma once

#include "core/fault.h"
#include "core/recycler.h"
#include "kernelry/kernel.h"
#include "plan/choice.h"

namespace kernelry {

// Thrown, before anything has changed, where a back end that cannot wait would have to. The front lets the device
// catch up, and tries again.
struct MustWait {};

// A run with all that it must look up done once. It may run only while its executable and its tensors live.
class Repeat {
 public:
  virtual ~Repeat() = default;

  // False, with nothing done, if what it has looked up is gone.
  virtual bool run() const = 0;

  // Goes on with another of the same back end.
  virtual void append(const Repeat& later) = 0;
  virtual void keep_alive(std::shared_ptr<const void> memory) = 0;
};

// A repeat keeps its scratch memory from the pool. One with more is too slow for the host to matter.
inline constexpr uint64_t kMaxRepeatBytes = 1 << 20;

// A request and its variant, ready to run any number of times, from any thread.
class Executable {
 public:
  virtual ~Executable() = default;

  // One entry for each port, null where there is none or its data is not used. The tensors have the layouts that
  // were bound, and the destinations have been checked.
  // A fault that only the data shows is thrown, unless it arises on a GPU and there is a `fault_words` to note it in.
  virtual std::vector<Tensor> run(std::span<const Argument* const> inputs,
                                  std::span<const Destination* const> destinations,
                                  const Tensor* fault_words) const = 0;

  // Of a run that has just been made; null if it would save nothing, or each run needs more than its dispatches.
  virtual std::unique_ptr<Repeat> repeat(std::span<const Argument* const> /*inputs*/,
                                         std::span<const Destination* const> /*destinations*/,
                                         const Tensor* /*fault_words*/) const {
    return nullptr;
  }

  // The message of the fault that run() may note; empty if there is none. See fault_in().
  virtual std::string_view fault() const { return {}; }
  // Shaders compile in the background; this waits for them, as run() does.
  virtual void wait_until_ready() const {}
  // Whether the device has since lost a feature that this needs, so that the request must be prepared again.
  virtual bool outdated() const { return false; }
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual const Value& info() const = 0;
  virtual Tensor upload(const View& host) = 0;
  // A dense tensor of bytes that only packed ports take.
  virtual Tensor upload_packed(const View& host) { return upload(host); }
  // Uninitialized.
  virtual Tensor allocate(const Layout& dense) = 0;
  // Dense tensors on the host, after one wait for all. Those that are such already are not copied.
  virtual std::vector<Tensor> download(std::span<const Tensor> tensors, Recycler& memory) = 0;
  // From a dense tensor on the device to another of its shape, there or on the host.
  virtual void copy(const Tensor& from, const Tensor& to) = 0;
  virtual void synchronize() = 0;

  // In a browser it cannot. Downloads, and the faults of calls, then arrive in take_downloads(), which is to be
  // called after the front has waited in its own way. A call's results stay on the device.
  virtual bool can_wait() const { return true; }
  virtual void take_downloads() {}
  virtual void after_downloads(const std::function<void()>& then) { then(); }

  // Whether nothing will ever work on it again.
  virtual bool lost() const { return false; }

  // Frees the memory that is kept for reuse.
  virtual void trim() {}
  virtual int64_t shaders_compiled() const { return 0; }

  // The bytes of one element on the device.
  virtual size_t stored_size(DType dtype) const { return size_of(dtype); }
  virtual bool has_type(DType /*dtype*/) const { return true; }
  // Whether kernels can read such a view of a tensor where it lies.
  virtual bool takes_view(DType /*dtype*/, const Alias& /*alias*/) const { return true; }

  // Whether calls can use the tensor.
  virtual bool reaches(const Tensor& tensor) const = 0;
  // The layout in which kernels get an input that the caller has on the host.
  virtual Layout layout_for(const Layout& host) const = 0;

  // The executable must not outlive the back end.
  virtual std::unique_ptr<Executable> prepare(const Request& request, const Choice& choice) = 0;

  Tuning& tuning() { return tuning_; }

 private:
  Tuning tuning_;
};

// The host memory of a tensor argument that is not on a GPU.
inline View host_view(const Argument& argument) {
  const auto* view = std::get_if<View>(&argument.value);
  return view != nullptr ? *view : std::get<Tensor>(argument.value).view();
}

inline Tensor tensor_of(const Argument& argument) {
  const auto* view = std::get_if<View>(&argument.value);
  return view != nullptr ? borrowed_tensor(*view) : std::get<Tensor>(argument.value);
}

inline Tensor tensor_of(const Destination& destination) {
  const auto* view = std::get_if<MutableView>(&destination.memory);
  return view != nullptr ? Tensor(std::make_shared<HostStorage>(view->data), *view)
                         : std::get<Tensor>(destination.memory);
}

}  // namespace kernelry
