// Plain copies between strided and dense host memory, for transfers and tools. Kernels have SIMD loaders instead.
#pragma once

#include <vector>

#include "core/text.h"
#include "kernelry/view.h"

namespace kernelry {

// Calls visit(T{}) with the C++ type of a floating-point dtype.
template <class Visit>
auto visit_float(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::float32: return visit(float{});
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::float64: return visit(double{});
    default: fail("{} is not a floating-point type", name_of(dtype));
  }
}

// Writes `count` elements of `source`, in row-major order from `first`, to `destination`.
// Where the types differ, both must be floating-point.
void copy_elements(const View& source, int64_t first, int64_t count, DType dtype, void* destination);

// All of them.
void copy_elements(const View& source, DType dtype, void* destination);

std::vector<double> to_doubles(const View& source);

}  // namespace kernelry
