// Integer arithmetic for sizes.
#pragma once

#include <bit>
#include <cstdint>

#include "core/text.h"

namespace kernelry {

// For a >= 0 and b > 0.
constexpr int64_t ceil_div(int64_t a, int64_t b) { return a / b + (a % b != 0 ? 1 : 0); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

// The nearest powers of two; 1 for less than 1.
constexpr int64_t floor_power(int64_t a) { return static_cast<int64_t>(std::bit_floor<uint64_t>(a > 1 ? a : 1)); }
constexpr int64_t ceil_power(int64_t a) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(a > 1 ? a : 1)); }

inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) fail("{} + {} overflows 64 bits", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) fail("{} * {} overflows 64 bits", a, b);
  return product;
}

}  // namespace kernelry
