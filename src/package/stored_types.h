// The types that elements have in WebGPU's buffers.
#pragma once

#include "kernelry/dtype.h"
#include "kernelry/value.h"

namespace kernelry {

// bfloat16 is widened, and so is float16 without shader-f16. Narrow integers and bool take 32 bits.
// Throws for float64 and the tiny types.
DType stored_dtype(DType dtype, const Value& device);

std::string_view wgsl_scalar(DType stored);

// From a type's name, or from WGSL's name for it.
DType dtype_or_scalar_named(std::string_view name);

}  // namespace kernelry
