// Gives packed ports the bytes of tensors that lie on the GPU with a word for each.
#pragma once

#include "webgpu/storage.h"

namespace kernelry::webgpu {

// Starts to compile the shader that the others need. It must have been waited for before they are called.
const Object& packing_pipeline(Gpu& gpu);

// The tensor itself if it is packed, else its twin, which is kept for as long as it is sure to be right.
Tensor packed_twin(const std::shared_ptr<Gpu>& gpu, const Tensor& tensor);

// To be called after the commands that write the tensor.
void note_written(Gpu& gpu, GpuStorage& storage);

}  // namespace kernelry::webgpu
