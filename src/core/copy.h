// Plain copies between strided and dense host memory, for transfers and tools. Kernels have SIMD loaders instead.
#pragma once

#include <vector>

#include "core/storage.h"
#include "core/types.h"
#include "kernelry/value.h"

namespace kernelry {

// Writes `count` elements of `source`, in row-major order from `first`, to `destination`.
// Floats convert to floats, and integers to integers or float64. The source may lie at any address.
void copy_elements(const View& source, int64_t first, int64_t count, DType dtype, void* destination);

// All of them.
void copy_elements(const View& source, DType dtype, void* destination);

Tensor dense_copy(const View& source);
Tensor dense_copy(const View& source, DType dtype);

std::vector<double> to_doubles(const View& source);

// Flat, with integers exact.
List to_list(const View& source);
Tensor tensor_of_list(const Layout& dense, const List& numbers);

}  // namespace kernelry
