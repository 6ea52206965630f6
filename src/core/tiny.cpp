#include "core/tiny.h"

#include <algorithm>
#include <cmath>

#include "core/types.h"

namespace kernelry {
namespace {

// In the order of their codes.
constexpr std::array<TinyFormat, 12> kTinyFormats{{
    {DType::float8e4m3fn, 8, 3, 7, 0x7E, TinyFormat::kNone, 0x7F},
    {DType::float8e4m3fnuz, 8, 3, 8, 0x7F, TinyFormat::kNone, 0x80},
    {DType::float8e5m2, 8, 2, 15, 0x7B, 0x7C, 0x7E},
    {DType::float8e5m2fnuz, 8, 2, 16, 0x7F, TinyFormat::kNone, 0x80},
    {DType::uint4, 4},
    {DType::int4, 4},
    {DType::float4e2m1, 4, 1, 1, 0x07},
    {DType::float8e8m0, 8},
    {DType::uint2, 2},
    {DType::int2, 2},
    {DType::float6e2m3, 6, 3, 1, 0x1F},
    {DType::float6e3m2, 6, 2, 3, 0x1F},
}};

float number_of_code(const TinyFormat& format, int byte) {
  const int code = byte & (2 * format.sign() - 1);
  if (!is_float(format.dtype))
    return static_cast<float>(is_unsigned(format.dtype) ? code : (code ^ format.sign()) - format.sign());
  if (format.dtype == DType::float8e8m0) return code == 0xFF ? NAN : std::ldexp(1.0F, code - 127);
  const int magnitude = code & (format.sign() - 1);
  const int exponent = std::max(magnitude >> format.mantissa_bits, 1);
  float number = std::ldexp(static_cast<float>(magnitude - ((exponent - 1) << format.mantissa_bits)),
                            exponent - format.bias - format.mantissa_bits);
  if (magnitude > format.largest || code == format.nan) number = magnitude == format.infinity ? INFINITY : NAN;
  return code == magnitude ? number : -number;
}

}  // namespace

const TinyFormat& tiny_format(DType dtype) {
  if (!is_tiny(dtype)) fail("{} is not a tiny type", name_of(dtype));
  return kTinyFormats.at(static_cast<size_t>(dtype) - static_cast<size_t>(kTinyFormats[0].dtype));
}

const std::array<float, 256>& tiny_values(DType dtype) {
  static const auto kTables = [] {
    std::array<std::array<float, 256>, kTinyFormats.size()> tables{};
    for (size_t type = 0; type < tables.size(); ++type) {
      for (int byte = 0; byte < 256; ++byte) tables[type][byte] = number_of_code(kTinyFormats[type], byte);
    }
    return tables;
  }();
  return kTables[&tiny_format(dtype) - kTinyFormats.data()];
}

uint8_t tiny_code(DType dtype, double value) {
  const TinyFormat& format = tiny_format(dtype);
  if (!is_float(dtype)) return static_cast<uint8_t>(static_cast<int64_t>(value) & (2 * format.sign() - 1));
  const std::array<float, 256>& values = tiny_values(dtype);
  const double size = std::fabs(value);
  const int largest = dtype == DType::float8e8m0 ? 0xFE : format.largest;
  auto code = static_cast<int>(std::lower_bound(values.begin(), values.begin() + largest, size) - values.begin());
  if (dtype == DType::float8e8m0) return static_cast<uint8_t>(std::isnan(value) ? 0xFF : code);
  if (code > 0) {
    const double middle = (values[code - 1] + values[code]) / 2;
    if (size < middle || (size == middle && code % 2 == 1)) --code;
  }
  if (std::isnan(value) && format.nan == TinyFormat::kNone) return static_cast<uint8_t>(largest);
  if (std::isnan(value)) code = format.nan;
  const bool negative = std::signbit(value) && (code != 0 || format.nan != format.sign());
  return static_cast<uint8_t>(negative ? code | format.sign() : code);
}

}  // namespace kernelry
