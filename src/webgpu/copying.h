// Copies between GPU buffers. A shader makes the large ones, since a driver's own can be ten times slower.
#pragma once

#include "webgpu/gpu.h"

namespace kernelry::webgpu {

// Between two buffers, from and to the start of a binding.
void copy_words(Gpu& gpu, const Placement& from, const Placement& to);

}  // namespace kernelry::webgpu
