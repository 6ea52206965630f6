// The loaders of the CPU's GEMM: they bring blocks of any type and strides into the layout that tiles read.
#if defined(KERNELRY_GEMM_PACK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_PACK_INL_H
#undef KERNELRY_GEMM_PACK_INL_H
#else
#define KERNELRY_GEMM_PACK_INL_H
#endif

#include "cpu/transpose-inl.h"
#include "gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// A strided matrix.
template <class S>
struct Matrix {
  const S* data;
  int64_t row_step;
  int64_t column_step;

  Matrix from(int64_t row, int64_t column) const {
    return {data + row * row_step + column * column_step, row_step, column_step};
  }
};

// Copies a block into rows that lie `pitch` apart.
template <class S>
void pack_rows(Matrix<S> source, int64_t rows, int64_t columns, Wide<S>* to, int64_t pitch) {
  int64_t turned_rows = 0;
  int64_t turned_columns = 0;
#if HWY_TARGET != HWY_SCALAR
  if constexpr (std::is_same_v<Wide<S>, float>) {
    if (source.row_step == 1 && source.column_step != 1) {
      turned_rows = rows & ~int64_t{3};
      turned_columns = columns & ~int64_t{3};
    }
    for (int64_t j = 0; j < turned_columns; j += 4) {
      for (int64_t i = 0; i < turned_rows; i += 4)
        transpose_four(source.from(i, j).data, source.column_step, to + i * pitch + j, pitch);
    }
  }
#endif
  for (int64_t i = turned_columns == columns ? turned_rows : 0; i < rows; ++i) {
    const int64_t done = i < turned_rows ? turned_columns : 0;
    widen(source.from(i, done).data, source.column_step, columns - done, to + i * pitch + done);
  }
}

// Copies a block of B into panels of [depth][kTileColumns], the last one padded with zeros.
template <class S>
void pack_panels(Matrix<S> source, int64_t depth, int64_t columns, Wide<S>* to) {
  using T = Wide<S>;
  constexpr int64_t kWidth = kTileColumns<T>;
  const int64_t whole = columns - columns % kWidth;
  if (source.column_step == 1) {
    // Row by row, so that the source is read in long runs. They are too far apart for the hardware to foresee.
    constexpr int64_t kRowsAhead = 8;
    constexpr int64_t kLine = 64 / sizeof(S);
    for (int64_t k = 0; k < depth; ++k) {
      for (int64_t j = 0; j < whole; j += kWidth) {
        const S* ahead = source.from(std::min(k + kRowsAhead, depth - 1), j).data;
        for (int64_t i = 0; i < kWidth; i += kLine) __builtin_prefetch(ahead + i, 0, 2);
        widen(source.from(k, j).data, 1, kWidth, to + j * depth + k * kWidth);
      }
    }
  } else {
    for (int64_t j = 0; j < whole; j += kWidth) pack_rows(source.from(0, j), depth, kWidth, to + j * depth, kWidth);
  }
  if (whole == columns) return;
  std::fill_n(to + whole * depth, depth * kWidth, T{0});
  pack_rows(source.from(0, whole), depth, columns - whole, to + whole * depth, kWidth);
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
