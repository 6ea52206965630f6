// How the CPU's GEMM is cut into tasks for threads, and into blocks for caches.
#pragma once

#include "gemm/problem.h"

namespace kernelry::gemm {

// The microkernel's limits.
struct TileShape {
  int64_t rows;
  int64_t columns;
  int64_t max_depth;
  int64_t element_bytes;
};

struct Blocking {
  // Depends on k alone, so that every sum is taken in the same order whatever the threads.
  int64_t depth;
  // The columns of B that stay in the L2 cache while the rows of A pass.
  int64_t block_columns;
  // The output is a grid of tasks, which split its tiles evenly.
  int64_t row_tasks;
  int64_t column_tasks;
  // Else the microkernel reads A where it lies.
  bool packs_a;
};

Blocking choose_blocking(const Problem& problem, const TileShape& tile, int threads, bool b_is_packed);

struct Range {
  int64_t first;
  int64_t count;
};

// One of `parts` nearly equal parts of `size` elements, cut at multiples of `unit`.
Range part_of(int64_t size, int64_t unit, int64_t parts, int64_t index);

}  // namespace kernelry::gemm
