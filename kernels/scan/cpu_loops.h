// The vector loops of scans, for one instruction set.
#pragma once

#include "kernelry/dtype.h"
#include "scan/problem.h"

namespace kernelry::scan {

// Some steps of neighbouring columns.
struct Tile {
  const void* x;
  void* y;
  int64_t pitch;  // from one step to the next, in both; negative for a reverse scan
  int64_t steps;
  int64_t columns;
  bool fresh;  // whether the scan starts here, so that the states are yet to be set
};

// The most columns of a tile, and the most bytes of a column's state.
inline constexpr int64_t kMaxColumns = 4096;
inline constexpr int64_t kStateBytes = 16;

struct Loops {
  // The state of a sum or a product is a float64, or an integer of the elements' type.
  void (*scan)(const Tile& tile, void* states) = nullptr;
  // Only for sums of floats.
  double (*total)(const void* x, int64_t count) = nullptr;
};

// For float32, float64, or integers of 32 or 64 bits.
Loops loops_for(Op op, DType dtype, int64_t isa);

}  // namespace kernelry::scan
