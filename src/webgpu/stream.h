// The device's commands in order. Dispatches are gathered, because a submit costs more than a small kernel.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "webgpu/buffer_pool.h"

namespace kernelry::webgpu {

// Where a tensor, or a part of one, lies.
struct Placement {
  WGPUBuffer buffer = nullptr;
  uint64_t offset = 0;
  uint64_t bytes = 0;  // in whole words
};

// Offsets and sizes are multiples of four bytes.
class Stream {
 public:
  explicit Stream(Connection& connection) : connection_(&connection) {}
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream();

  void dispatch(WGPUComputePipeline pipeline, WGPUBindGroup group, const std::array<uint32_t, 3>& workgroups);
  void copy(WGPUBuffer from, uint64_t from_offset, WGPUBuffer to, uint64_t to_offset, uint64_t bytes);
  void write(WGPUBuffer to, uint64_t offset, const void* data, size_t bytes);
  // Waits once for all the parts, and shows `use` each one's index and bytes.
  void read(std::span<const Placement> parts, const std::function<void(size_t, const void*)>& use);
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
  Buffer staging_;
};

}  // namespace kernelry::webgpu
