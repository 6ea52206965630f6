// All that belongs to one WebGPU device, behind one lock. Tensors keep it alive.
#pragma once

#include <mutex>

#include "core/fork.h"
#include "core/lru_cache.h"
#include "core/text.h"
#include "package/stored_types.h"
#include "webgpu/buffer_pool.h"

namespace kernelry::webgpu {

class Gpu {
 public:
  explicit Gpu(std::unique_ptr<Driver> opened) : driver(std::move(opened)) {}

  // False in a forked child, which must not touch the parent's driver, not even to free things.
  bool alive() const { return generation_ == fork_generation(); }

  [[nodiscard]] std::unique_lock<std::recursive_mutex> lock() {
    if (!alive()) fail("a WebGPU device does not survive fork(); start processes with 'spawn' instead");
    return std::unique_lock(mutex_);
  }

  const Value& info() const { return driver->info(); }

  // Each binding asks, so the search of the features is done once.
  DType stored(DType dtype) const { return dtype == DType::float16 ? stored_half_ : stored_dtype(dtype, info()); }

  const std::unique_ptr<Driver> driver;
  LruCache<std::shared_ptr<const Object>> pipelines{512};
  std::shared_ptr<const Object> packing;  // see packing_pipeline()
  std::shared_ptr<const Object> copying;  // see copy_words()
  // Keyed by the step's id and by the handles of buffers; dropped whenever one is freed.
  LruCache<std::shared_ptr<const Object>> bind_groups{4096};
  BufferPool pool{*driver, [this] { bind_groups.clear(); }};
  uint64_t steps_made = 0;
  int64_t shaders_compiled = 0;

 private:
  const int generation_ = fork_generation();
  const DType stored_half_ = stored_dtype(DType::float16, info());
  std::recursive_mutex mutex_;  // a tensor that dies during a call takes it again
};

}  // namespace kernelry::webgpu
