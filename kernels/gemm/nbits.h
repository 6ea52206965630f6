// A product whose second factor is quantized in blocks along k: b[k, n] = (q[n, k] - zero[n, block]) · scale[n, block].
#pragma once

#include "core/arithmetic.h"
#include "gemm/problem.h"

namespace kernelry::gemm {

enum class ZeroPoints : uint8_t {
  none,    // 2^(bits - 1)
  packed,  // like q, each column's from a whole byte on
  typed,   // like the scales
  shared,  // one for each column, packed like q along n
};

// All operands are dense, and narrow numbers fill a byte from its low end.
struct NBitsProblem {
  // Where kernels find the inputs.
  static constexpr size_t kB = 1;
  static constexpr size_t kScales = 2;
  static constexpr size_t kZeroPoints = 3;
  static constexpr size_t kBias = 5;

  // It has no batch, c is the bias, and b's strides count numbers of `bits` bits.
  Problem product;
  int64_t bits = 4;
  int64_t block_size = 32;
  ZeroPoints zero_points = ZeroPoints::none;
  int64_t accuracy_level = 0;
  // If there is one, q has 4 bits and picks one of its 16 numbers. Then the first of a byte is its high half.
  std::vector<float> codebook = {};

  // Of one column. The last block may reach past k.
  int64_t blocks() const { return ceil_div(product.k, block_size); }
  int64_t column_bytes() const { return product.b[kN] / 8 * bits; }
  int64_t packed_zero_bytes() const { return ceil_div(blocks() * bits, 8); }

  // Sets the strides of the product, whose sizes are known, for columns of that many numbers.
  void lay_out(int64_t column_numbers);

  // The product's members, and bits, blockSize, blocks, zeroPoints (by name), accuracyLevel and codebook.
  Value to_value() const;
  static NBitsProblem from_value(const Value& value);
};

// The manifest function nbitsProblem().
Value nbits_problem(const Value& tensors, const Value& attrs);

// Refuses one that kernels cannot read.
int64_t checked_bits(const Value& bits);
int64_t checked_block_size(const Value& block_size);

}  // namespace kernelry::gemm
