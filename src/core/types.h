// Facts about element types, and the way from a DType to a C++ type.
#pragma once

#include "core/text.h"
#include "kernelry/dtype.h"

namespace kernelry {

// Whether it is one of those in core/tiny.h, which have no C++ type.
constexpr bool is_tiny(DType dtype) { return dtype > DType::bfloat16; }

constexpr bool is_unsigned(DType dtype) {
  return dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::uint32 || dtype == DType::uint64 ||
         dtype == DType::uint4 || dtype == DType::uint2;
}

constexpr bool is_float(DType dtype) {
  if (is_tiny(dtype)) return !is_unsigned(dtype) && dtype != DType::int4 && dtype != DType::int2;
  return dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16 || dtype == DType::float64;
}

// From ONNX's type code. Throws, with the type's name, for one that kernelry lacks.
DType dtype_of_code(int64_t code);

// Calls visit(T{}) with the C++ type of a floating-point dtype.
template <class Visit>
auto visit_float(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::float32: return visit(float{});
    case DType::float16: return visit(Float16{});
    case DType::bfloat16: return visit(BFloat16{});
    case DType::float64: return visit(double{});
    default: fail("{} is not a floating-point type of 16 bits or more", name_of(dtype));
  }
}

// The same for the integers. A bool is a byte, because a caller's may hold any value.
template <class Visit>
auto visit_integer(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::int8: return visit(int8_t{});
    case DType::int16: return visit(int16_t{});
    case DType::int32: return visit(int32_t{});
    case DType::int64: return visit(int64_t{});
    case DType::boolean:
    case DType::uint8: return visit(uint8_t{});
    case DType::uint16: return visit(uint16_t{});
    case DType::uint32: return visit(uint32_t{});
    case DType::uint64: return visit(uint64_t{});
    default: fail("{} is not an integer type of 8 bits or more", name_of(dtype));
  }
}

// An unsigned integer of the same size, for code that only moves elements.
template <class Visit>
auto visit_bits(DType dtype, const Visit& visit) {
  switch (size_of(dtype)) {
    case 1: return visit(uint8_t{});
    case 2: return visit(uint16_t{});
    case 4: return visit(uint32_t{});
    default: return visit(uint64_t{});
  }
}

}  // namespace kernelry
