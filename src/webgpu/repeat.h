// Dispatches whose tensors are bound already. A small model on a fast GPU waits for the host, so this is its speed.
#pragma once

#include "plan/backend.h"
#include "webgpu/gpu.h"

namespace kernelry::webgpu {

struct BoundDispatch {
  const Object* pipeline;             // its executable's
  std::weak_ptr<const Object> group;  // which would keep its buffers from being freed
  std::array<uint32_t, 3> workgroups;
};

std::unique_ptr<Repeat> make_repeat(std::shared_ptr<Gpu> gpu, std::vector<BoundDispatch> dispatches,
                                    const std::vector<Tensor>& written, std::shared_ptr<const void> intermediates);

}  // namespace kernelry::webgpu
