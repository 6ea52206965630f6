// An open WebGPU device: its handles, what it can do, and the errors that it reports.
#pragma once

#include <atomic>
#include <functional>

#include "kernelry/value.h"
#include "webgpu/native/api.h"

namespace kernelry::webgpu {

// While it lives, it takes the errors of this thread's calls, which then need not hold the device's lock.
class ThreadErrors {
 public:
  ThreadErrors();
  ThreadErrors(const ThreadErrors&) = delete;
  ThreadErrors& operator=(const ThreadErrors&) = delete;
  ~ThreadErrors();

  void check(std::string_view doing) const;

 private:
  std::string first_;
};

class Connection {
 public:
  // With `default_limits` it asks for WebGPU's default limits and no optional feature.
  explicit Connection(bool default_limits);
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() = default;

  WGPUDevice device() const { return device_.get(); }
  WGPUQueue queue() const { return queue_.get(); }
  const Value& info() const { return info_; }

  // One that can be copied to. Throws when the device is out of memory.
  Owned<WGPUBuffer> create_buffer(uint64_t bytes, WGPUBufferUsage usage);

  // Throws the error that the device has reported since the last check, as "`doing`: message".
  void check(std::string_view doing);
  // From now on every check throws, because results that callers hold will never be computed.
  void mark_lost(const std::string& reason);
  bool lost() const { return lost_; }

  // Delivers callbacks until `done` holds.
  void wait(const std::function<bool()>& done);
  void poll() const { api().InstanceProcessEvents(instance_.get()); }

 private:
  void open_adapter();
  void open_device(bool default_limits);
  void describe(const List& features);

  std::string error_;
  std::string why_lost_;
  std::atomic<bool> lost_ = false;
  Owned<WGPUInstance> instance_;
  Owned<WGPUAdapter> adapter_;
  Owned<WGPUDevice> device_;
  Owned<WGPUQueue> queue_;
  Value info_;
};

}  // namespace kernelry::webgpu
