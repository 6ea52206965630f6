// Runs a plan on a call's tensors.
#pragma once

#include "plan/backend.h"
#include "webgpu/gpu.h"

namespace kernelry::webgpu {

// Compiles what the pipeline cache lacks.
std::unique_ptr<Executable> make_executable(const std::shared_ptr<Gpu>& gpu, Plan plan, const Request& request);

}  // namespace kernelry::webgpu
