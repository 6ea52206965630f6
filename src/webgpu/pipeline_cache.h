// Compiles shaders, each text once, and side by side.
#pragma once

#include "core/background.h"
#include "core/lru_cache.h"
#include "plan/plan.h"
#include "webgpu/connection.h"

namespace kernelry::webgpu {

struct Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> handle;
};

class PipelineCache {
 public:
  explicit PipelineCache(Connection& connection);

  std::shared_future<Pipeline> get(const Dispatch& dispatch, bool trusted);
  int64_t compiled() const { return compiled_; }

 private:
  Connection* connection_;
  int64_t compiled_ = 0;
  LruCache<std::shared_future<Pipeline>> pipelines_{512};
  Background compilers_;
};

}  // namespace kernelry::webgpu
