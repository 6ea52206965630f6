#include "package/stored_types.h"

#include "core/types.h"
#include "jinja/operators.h"

namespace kernelry {

DType stored_dtype(DType dtype, const Value& device) {
  if (is_tiny(dtype)) refuse("WebGPU has no {}; use the device \"cpu\"", name_of(dtype));
  switch (dtype) {
    case DType::float16: return jinja::contains(device["features"], "shader-f16") ? dtype : DType::float32;
    case DType::float32:
    case DType::bfloat16: return DType::float32;
    case DType::float64: refuse("WebGPU has no float64; use the device \"cpu\", or convert to float32");
    case DType::int64:
    case DType::uint64: return dtype;
    default: return is_unsigned(dtype) ? DType::uint32 : DType::int32;
  }
}

std::string_view wgsl_scalar(DType stored) {
  switch (stored) {
    case DType::float16: return "f16";
    case DType::float32: return "f32";
    case DType::int32: return "i32";
    case DType::uint32: return "u32";
    default: return "vec2u";  // the low and the high word
  }
}

DType dtype_or_scalar_named(std::string_view name) {
  for (const DType dtype : {DType::float16, DType::float32, DType::int32, DType::uint32, DType::int64}) {
    if (name == wgsl_scalar(dtype)) return dtype;
  }
  return dtype_named(name);
}

}  // namespace kernelry
