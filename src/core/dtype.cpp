#include "kernelry/dtype.h"

#include <array>
#include <bit>
#include <cmath>

#include "core/types.h"

namespace kernelry {
namespace {

struct TypeFacts {
  DType dtype;
  std::string_view name;
  size_t size;
};

constexpr std::array<TypeFacts, 25> kTypes{{
    {DType::float32, "float32", 4},
    {DType::float16, "float16", 2},
    {DType::bfloat16, "bfloat16", 2},
    {DType::float64, "float64", 8},
    {DType::int64, "int64", 8},
    {DType::int32, "int32", 4},
    {DType::int16, "int16", 2},
    {DType::int8, "int8", 1},
    {DType::uint64, "uint64", 8},
    {DType::uint32, "uint32", 4},
    {DType::uint16, "uint16", 2},
    {DType::uint8, "uint8", 1},
    {DType::boolean, "bool", 1},
    {DType::float8e4m3fn, "float8e4m3fn", 1},
    {DType::float8e4m3fnuz, "float8e4m3fnuz", 1},
    {DType::float8e5m2, "float8e5m2", 1},
    {DType::float8e5m2fnuz, "float8e5m2fnuz", 1},
    {DType::uint4, "uint4", 1},
    {DType::int4, "int4", 1},
    {DType::float4e2m1, "float4e2m1", 1},
    {DType::float8e8m0, "float8e8m0", 1},
    {DType::uint2, "uint2", 1},
    {DType::int2, "int2", 1},
    {DType::float6e2m3, "float6e2m3", 1},
    {DType::float6e3m2, "float6e3m2", 1},
}};

const TypeFacts& facts_of(DType dtype) {
  for (const TypeFacts& facts : kTypes) {
    if (facts.dtype == dtype) return facts;
  }
  fail("{} is not the code of an element type", static_cast<int>(dtype));
}

constexpr uint32_t kInfinityBits = 0x7F800000;
constexpr uint32_t kBiasDifference = (127 - 15) << 23;

// Drops the low bits, rounding to nearest even. A carry moves into the exponent, as it should.
uint32_t shift_rounding(uint32_t bits, int dropped) {
  return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

uint32_t half_magnitude(float magnitude) {
  const auto bits = std::bit_cast<uint32_t>(magnitude);
  if (bits > kInfinityBits) return 0x7E00 | ((bits >> 13) & 0x3FF);
  if (magnitude >= 65520.0F) return 0x7C00;
  if (magnitude >= 0x1p-14F) return shift_rounding(bits - kBiasDifference, 13);
  // Floats near one half are 2^-24 apart, like the subnormal halves, so this sum does the rounding.
  return std::bit_cast<uint32_t>(magnitude + 0.5F) - std::bit_cast<uint32_t>(0.5F);
}

}  // namespace

DType dtype_of_code(int64_t code) {
  for (const TypeFacts& facts : kTypes) {
    if (static_cast<int64_t>(facts.dtype) == code) return facts.dtype;
  }
  if (code == 8) refuse("the type string is not supported");
  if (code == 14 || code == 15) refuse("complex types are not supported");
  refuse("the type with ONNX's code {} is not supported", code);
}

std::string_view name_of(DType dtype) { return facts_of(dtype).name; }
size_t size_of(DType dtype) { return facts_of(dtype).size; }

DType dtype_named(std::string_view name) {
  for (const TypeFacts& facts : kTypes) {
    if (facts.name == name) return facts.dtype;
  }
  fail("'{}' is not an element type that kernelry knows", name);
}

Float16::Float16(float value)
    : bits(static_cast<uint16_t>((std::signbit(value) ? 0x8000 : 0) | half_magnitude(std::fabs(value)))) {}

Float16::operator float() const {
  const uint32_t magnitude = bits & 0x7FFFU;
  float value = static_cast<float>(magnitude) * 0x1p-24F;
  if (magnitude >= 0x0400) value = std::bit_cast<float>((magnitude << 13) + kBiasDifference);
  if (magnitude >= 0x7C00) value = std::bit_cast<float>((magnitude << 13) | kInfinityBits);
  return (bits & 0x8000) != 0 ? -value : value;
}

BFloat16::BFloat16(float value) {
  const auto wide = std::bit_cast<uint32_t>(value);
  bits = static_cast<uint16_t>(std::isnan(value) ? (wide >> 16) | 0x40 : shift_rounding(wide, 16));
}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace kernelry
