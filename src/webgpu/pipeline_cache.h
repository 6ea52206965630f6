// Compiles shaders, each text once.
#pragma once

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
  explicit PipelineCache(Connection& connection) : connection_(&connection) {}

  std::shared_ptr<const Pipeline> get(const Dispatch& dispatch, bool trusted);

 private:
  Connection* connection_;
  LruCache<std::shared_ptr<const Pipeline>> pipelines_{512};
};

}  // namespace kernelry::webgpu
