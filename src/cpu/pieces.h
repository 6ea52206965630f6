// Shares a count of things among the threads.
#pragma once

#include <algorithm>

#include "core/arithmetic.h"
#include "kernelry/cpu_kernel.h"

namespace kernelry {

// Calls visit(first, count) for pieces of `total` things, on the device's threads.
template <class Visit>
void for_each_piece(CpuContext& context, int64_t total, int64_t piece, const Visit& visit) {
  context.parallel_for(ceil_div(total, piece), [&](size_t task) {
    const int64_t first = static_cast<int64_t>(task) * piece;
    visit(first, std::min(piece, total - first));
  });
}

// The same with visit(first, end), for those that walk from one to the other.
template <class Visit>
void for_each_range(CpuContext& context, int64_t total, int64_t piece, const Visit& visit) {
  for_each_piece(context, total, piece, [&](int64_t first, int64_t count) { visit(first, first + count); });
}

}  // namespace kernelry
