// Reuses storage buffers, which are slow to create.
#pragma once

#include <deque>

#include "webgpu/connection.h"

namespace kernelry::webgpu {

struct Buffer {
  Owned<WGPUBuffer> handle;
  uint64_t bytes = 0;
};

// Throws when the device is out of memory.
Buffer create_buffer(Connection& connection, uint64_t bytes, WGPUBufferUsage usage);

// A buffer may be given back while commands that use it are pending: the queue runs in order.
class BufferPool {
 public:
  // `on_free` is called before buffers are freed, to drop whatever else holds them.
  BufferPool(Connection& connection, std::function<void()> on_free);

  Buffer take(uint64_t bytes);
  void give_back(Buffer buffer);
  // Frees the idle buffers that were used longest ago, until at most `bytes` of them remain.
  void trim(uint64_t bytes);

 private:
  Connection* connection_;
  std::function<void()> on_free_;
  uint64_t max_buffer_bytes_;
  std::deque<Buffer> idle_;  // most recent first
  uint64_t idle_bytes_ = 0;
};

}  // namespace kernelry::webgpu
