// How shaders read the factors, and what the choice of their tiles needs to know of the device.
#pragma once

#include "gemm/problem.h"

namespace kernelry::gemm {

// A factor is read `along` its k axis or its outer one (m or n), `width` elements at a time.
struct Access {
  size_t along;
  int64_t width;
};

// For a block of the problem's space, which starts `offset` elements into its binding.
Access access_of(const Strides& strides, size_t outer, const Shape& shape, int64_t offset);

// Whether both factors can be read as vectors. Manifests know it as gemmAligned(problem).
bool is_aligned(const Problem& problem);

// In a one-dimensional workgroup.
int64_t max_threads(const Value& device);

// tunables.computeUnits, or a guess by the vendor, since WebGPU does not tell.
int64_t compute_units(const Value& tunables, const Value& device);

}  // namespace kernelry::gemm
