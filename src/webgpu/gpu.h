// All that belongs to one WebGPU device, behind one lock. Tensors keep it alive.
#pragma once

#include <mutex>

#include "core/fork.h"
#include "core/text.h"
#include "webgpu/pipeline_cache.h"
#include "webgpu/stream.h"

namespace kernelry::webgpu {

class Gpu {
 public:
  explicit Gpu(bool default_limits) : connection(default_limits) {}

  // False in a forked child, which must not touch the parent's driver, not even to free things.
  bool alive() const { return generation_ == fork_generation(); }

  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() {
    if (!alive()) fail("a WebGPU device does not survive fork(); start processes with 'spawn' instead");
    return std::unique_lock(mutex_);
  }

  Connection connection;
  Stream stream{connection};
  PipelineCache pipelines{connection};
  // Keyed by the step's id and by the handles of the pool's buffers; dropped whenever the pool frees one.
  LruCache<Owned<WGPUBindGroup>> bind_groups{4096};
  BufferPool pool{connection, [this] { bind_groups.clear(); }};
  uint64_t steps_made = 0;

 private:
  const int generation_ = fork_generation();
  std::recursive_mutex mutex_;  // a tensor that dies during a call takes it again
};

}  // namespace kernelry::webgpu
