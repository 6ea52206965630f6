// Loops over runs of elements that only need the baseline's vectors, since memory bounds them.
#pragma once

#include <algorithm>
#include <cstdint>

#include "cpu/pieces.h"

namespace kernelry::copy {

inline constexpr int64_t kTaskElements = 1 << 15;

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
