// Loops over runs of elements that only need the baseline's vectors, since memory bounds them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "core/arithmetic.h"
#include "kernelry/cpu_kernel.h"

namespace kernelry::copy {

inline constexpr int64_t kTaskElements = 1 << 15;

// Calls visit(first, count) for pieces of `total` things, on the device's threads.
template <class Visit>
void for_each_piece(CpuContext& context, int64_t total, int64_t piece, const Visit& visit) {
  context.parallel_for(ceil_div(total, piece), [&](size_t task) {
    const int64_t first = static_cast<int64_t>(task) * piece;
    visit(first, std::min(piece, total - first));
  });
}

// Compilers make vectors of a loop of this fixed length even at -O2.
template <class T>
inline constexpr int64_t kBlock = 32 / sizeof(T);

template <class T>
void fill_run(T* to, int64_t count, T value) {
  int64_t done = 0;
  for (; done + kBlock<T> <= count; done += kBlock<T>) {
    for (int64_t i = 0; i < kBlock<T>; ++i) to[done + i] = value;
  }
  for (; done < count; ++done) to[done] = value;
}

// to[i] = combine(to[i], from[i])
template <class T, class Combine>
[[gnu::noinline]] void combine_run(T* __restrict to, const T* __restrict from, int64_t count, Combine combine) {
  int64_t done = 0;
  for (; done + kBlock<T> <= count; done += kBlock<T>) {
    for (int64_t i = 0; i < kBlock<T>; ++i) to[done + i] = combine(to[done + i], from[done + i]);
  }
  for (; done < count; ++done) to[done] = combine(to[done], from[done]);
}

}  // namespace kernelry::copy
