// The device's commands in order. Dispatches are gathered, because a submit costs more than a small kernel.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "webgpu/native/connection.h"

namespace kernelry::webgpu {

// Of a buffer.
struct Span {
  WGPUBuffer buffer = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;
};

// Offsets and sizes are multiples of four bytes.
class Stream {
 public:
  explicit Stream(Connection& connection) : connection_(&connection) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  void dispatch(WGPUComputePipeline pipeline, WGPUBindGroup group, const std::array<uint32_t, 3>& workgroups);
  void copy(const Span& from, const Span& to);
  void write(const Span& to, const void* data);
  // Waits once for all the parts, and shows `use` each one's index and bytes.
  void read(std::span<const Span> parts, const std::function<void(size_t, const void*)>& use);
  // Waits for all commands so far.
  void finish();

 private:
  WGPUCommandEncoder encoder_outside_pass();
  void submit();

  Connection* connection_;
  Owned<WGPUCommandEncoder> encoder_;
  Owned<WGPUComputePassEncoder> pass_;
  // An idle GPU gets its first work soon. While it is busy, batches grow.
  static constexpr int kFirstBatch = 4;
  int batch_ = kFirstBatch;
  int gathered_ = 0;
  uint64_t unsubmitted_bytes_ = 0;  // of writes, which the library holds copies of until then
  std::atomic<int> in_flight_{0};
  Owned<WGPUBuffer> staging_;
  uint64_t staging_bytes_ = 0;
};

}  // namespace kernelry::webgpu
