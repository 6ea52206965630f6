// The signal family's problem: many discrete Fourier transforms of one length.
#pragma once

#include <vector>

#include "common/fields.h"

namespace kernelry::signal {

// Kernels find the signal at the input 0. Strides count reals, and an imaginary part follows its real part.
struct Problem {
  int64_t length = 0;
  int64_t outer = 0;  // the transforms are [outer, inner]
  int64_t inner = 0;
  int64_t given = 0;  // points that are read; the others are zero
  int64_t kept = 0;   // points that are written
  int64_t x_outer = 0;
  int64_t x_inner = 0;
  int64_t x_step = 0;
  int64_t y_outer = 0;
  int64_t y_inner = 0;
  int64_t y_step = 0;
  bool real = false;      // the signal has no imaginary parts
  bool mirrored = false;  // it is the first half of a symmetric spectrum, and the result is real
  bool inverse = false;
  bool windowed = false;  // by the input 2

  void fields(const auto& visit) {
    visit("length", length);
    visit("outer", outer);
    visit("inner", inner);
    visit("given", given);
    visit("kept", kept);
    visit("x_outer", x_outer);
    visit("x_inner", x_inner);
    visit("x_step", x_step);
    visit("y_outer", y_outer);
    visit("y_inner", y_inner);
    visit("y_step", y_step);
    visit("real", real);
    visit("mirrored", mirrored);
    visit("inverse", inverse);
    visit("windowed", windowed);
  }
};

// A butterfly of a prime radix costs its square.
inline constexpr int64_t kMaxRadix = 31;

// Fours, a two, and then odd primes. A last one above kMaxRadix need not be prime.
std::vector<int64_t> radices_of(int64_t length);

// The length of the FFTs that compute a transform. If it is not the transform's own, they compute it as a convolution
// with the chirp exp(πi·n² / length), after Bluestein.
int64_t fft_length(int64_t length);

}  // namespace kernelry::signal
