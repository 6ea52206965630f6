// Reuses storage buffers, which are slow to create.
#pragma once

#include <deque>

#include "webgpu/driver.h"

namespace kernelry::webgpu {

// A buffer may be given back while commands that use it are pending: the queue runs in order.
class BufferPool {
 public:
  // `on_free` is called before buffers are freed, to drop whatever else holds them.
  BufferPool(Driver& driver, std::function<void()> on_free);

  Buffer take(uint64_t bytes);
  void give_back(Buffer buffer);
  // Frees the idle buffers that were used longest ago, until at most `bytes` of them remain.
  void trim(uint64_t bytes);

 private:
  Driver* driver_;
  std::function<void()> on_free_;
  uint64_t max_buffer_bytes_;
  std::deque<Buffer> idle_;  // most recent first
  uint64_t idle_bytes_ = 0;
};

}  // namespace kernelry::webgpu
