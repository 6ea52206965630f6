// The vector loops of reductions, for one instruction set.
#pragma once

#include <cstdint>
#include <tuple>

namespace kernelry::reduce {

// Rows of contiguous elements.
template <class T>
struct Block {
  const T* values;
  int64_t pitch;
  int64_t rows;
  int64_t length;
};

// Each folds a block's terms into `totals`, which has an element for each row or for each column, as `centres` has.
template <class T>
struct FoldLoops {
  using Loop = void (*)(const Block<T>& block, const T* centres, T* totals);
  Loop rows;
  Loop columns;
};

// exponentiate() may write so many elements past a block.
inline constexpr int64_t kLoopPadding = 64;

template <class T>
struct Loops {
  FoldLoops<T> sum;
  FoldLoops<T> magnitudes;
  FoldLoops<T> squares;  // of the distances from the centres
  FoldLoops<T> product;
  FoldLoops<T> max;
  FoldLoops<T> min;

  // The rest are for floats only.
  FoldLoops<T> all_but_ones;  // a sum
  // This writes exp(x - centre) densely; `to` may be a dense block's own memory.
  void (*exponentiate)(const Block<T>& block, const T* centres, bool of_rows, T* to);
  void (*raise)(T* values, int64_t count, int64_t power);  // their magnitudes
  void (*divide)(T* values, int64_t count, T divisor);
  void (*square_root)(T* values, int64_t count);
  void (*invert)(T* values, int64_t count, bool zero_stays);
};

using AllLoops = std::tuple<Loops<float>, Loops<double>, Loops<int64_t>>;
AllLoops loops_for(int64_t isa);

}  // namespace kernelry::reduce
