// The gemm family's problem, for each matrix of a batch:
// y[m, n] = activation(alpha · Σ a[m, k] · b[k, n] + beta · c[m, n] + r[m, n])
#pragma once

#include "map/formula.h"
#include "window/geometry.h"

namespace kernelry::gemm {

// The axes of the space that the problem walks. The batch's follow them.
inline constexpr size_t kM = 0;
inline constexpr size_t kN = 1;
inline constexpr size_t kK = 2;
inline constexpr size_t kBatch = 3;

// For a convolution, a is no matrix in memory: its rows are output pixels, perhaps of several images, and its
// columns are the taps and channels of each one's window.
struct Patches {
  window::Geometry geometry;
  int64_t image_step;
  int64_t channels;
  int64_t channel_step;
  bool channels_inner;  // k is (taps, channel); else (channel, taps)
};

// Kernels find a, b, c and r at the inputs 0 to 3.
struct Problem {
  DType dtype = DType::float32;
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  Shape batch;
  // Strides along the space, zero where the operand lacks the axis. A transpose is just other strides.
  Strides a;
  Strides b;
  Strides c;
  Strides r;
  Strides y;
  bool has_c = false;
  bool has_r = false;
  double alpha = 1;
  double beta = 1;
  std::optional<Patches> patches;
  std::optional<map::Formula> activation;

  // With a beta of 0, c counts for nothing, even where it is NaN. Integers take whole factors only.
  void scale(double product, double addend);

  // yᵀ = bᵀ · aᵀ, whose kernel finds a and b the other way round. Patches are then its b.
  Problem transposed() const;

  Shape space() const;
  // Of an operand's matrix at that index of the batch.
  int64_t start_of(const Strides& strides, int64_t matrix) const;
  // Adds axes of the batch, with the strides of a, b, c, r and y along them.
  void add_batch(const Shape& sizes, std::span<const Strides, 5> strides);

  Value to_value() const;
  static Problem from_value(const Value& value);
};

// From a formula of x, or from what namedActivation gives. None for an empty text and for an undefined value.
std::optional<map::Formula> activation_from(const Value& given);

}  // namespace kernelry::gemm
