// The WebGPU back end.
#pragma once

#include "plan/backend.h"
#include "webgpu/driver.h"

namespace kernelry::webgpu {

std::shared_ptr<Backend> make_backend(std::unique_ptr<Driver> driver);

// A tensor over a buffer of that back end's driver, which stays its owner's.
Tensor adopt(Backend& backend, Buffer buffer, const Layout& dense);

}  // namespace kernelry::webgpu
