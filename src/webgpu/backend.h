// The WebGPU back end.
#pragma once

#include "plan/backend.h"

namespace kernelry::webgpu {

// Throws an Error that says why there is no device.
std::shared_ptr<Backend> open_backend(const DeviceOptions& options);

}  // namespace kernelry::webgpu
