// The codes of the tiny types: floats of 8, 6 and 4 bits, and integers of 4 and 2.
#pragma once

#include <array>

#include "core/types.h"
#include "kernelry/dtype.h"

namespace kernelry {

struct TinyFormat {
  static constexpr int kNone = -1;

  DType dtype;
  int bits;
  // The rest is for floats with a sign.
  int mantissa_bits = 0;
  int bias = 0;
  int largest = 0;  // the code of the largest finite number
  int infinity = kNone;
  int nan = kNone;  // 0x80 where it takes the place of −0

  int sign() const { return 1 << (bits - 1); }
};

const TinyFormat& tiny_format(DType dtype);

// Of one element of any type, where elements are packed.
inline int bits_of(DType dtype) {
  return is_tiny(dtype) ? tiny_format(dtype).bits : 8 * static_cast<int>(size_of(dtype));
}

// The number that each byte stands for. Bits above the code are ignored.
const std::array<float, 256>& tiny_values(DType dtype);

// As Cast does by default: floats round to nearest even (float8e8m0 up) and saturate. A whole number wraps.
uint8_t tiny_code(DType dtype, double value);

}  // namespace kernelry
