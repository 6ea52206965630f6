// From a dispatch's WGSL to a pipeline.
#pragma once

#include "plan/plan.h"
#include "webgpu/native/connection.h"

namespace kernelry::webgpu {

struct Pipeline {
  Owned<WGPUBindGroupLayout> layout;
  Owned<WGPUComputePipeline> handle;
};

// It does not need the device's lock. A `trusted` shader runs without bounds checks.
Pipeline compile_pipeline(WGPUDevice device, const Dispatch& dispatch, bool trusted);

}  // namespace kernelry::webgpu
