// The microkernel, for each height and width of a tile.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "gemm/cpu_tile.cpp"
#include <hwy/foreach_target.h>

#include <array>
#include <utility>

#include "gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

#define KERNELRY_UNROLLED _Pragma("GCC unroll 12")

// sum += a · b. Given MulAdd in an unrolled loop, GCC moves sums between registers and spills some, which costs a
// tenth of the speed. Naming the instruction keeps each in its place.
template <class V>
HWY_INLINE void accumulate(V& sum, V a, V b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && !HWY_COMPILER_CLANG
  if constexpr (sizeof(hn::TFromV<V>) == 4) {
    asm("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  } else {
    asm("vfmadd231pd %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
  }
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

// Rows of A, addressed as x86 can in one instruction: from a pointer to every third, plus 0, 1 or 2 pitches.
template <class T, int kRows>
struct Rows {
  HWY_INLINE Rows(const T* first, int64_t pitch) : pitch_bytes(pitch * int64_t{sizeof(T)}) {
    KERNELRY_UNROLLED for (int i = 0; i < kRows; i += 3) thirds[i / 3] =
        reinterpret_cast<const char*>(first + i * pitch);
  }

  HWY_INLINE T at(int row, int k) const {
    return reinterpret_cast<const T*>(thirds[row / 3] + row % 3 * pitch_bytes)[k];
  }

  HWY_INLINE void advance(int count) {
    KERNELRY_UNROLLED for (const char*& third : thirds) {
      third += count * sizeof(T);
#if HWY_ARCH_X86
      // NOLINTNEXTLINE(portability-no-assembler): or the compiler gives each row a register, and runs out of them
      asm("" : "+r"(third), "+r"(pitch_bytes));
#endif
    }
  }

  const char* thirds[(kRows + 2) / 3];
  int64_t pitch_bytes;
};

template <class T, int kRows, int kVectors>
HWY_INLINE void add_outer_product(const Rows<T, kRows>& a, int k, const T* b,
                                  hn::Vec<hn::ScalableTag<T>> (&sums)[kRows][kVectors]) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> row[kVectors];
  KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j) row[j] = hn::Load(d, b + j * kLanes<T>);
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
    const auto factor = hn::Set(d, a.at(i, k));
    KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j) accumulate(sums[i][j], factor, row[j]);
  }
}

// The tile whose first column is `column`.
template <class T, int kRows, int kVectors>
HWY_INLINE void multiply_one(const Tile<T>& tile, int64_t column, const char*& upcoming) {
  constexpr int64_t kColumns = kTileColumns<T>;
  constexpr int64_t kLine = 64 / sizeof(T);
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
  T* const out = tile.out + column;
  const int64_t out_pitch = tile.out_pitch;
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
    KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
    for (int64_t j = 0; j < kColumns; j += kLine) __builtin_prefetch(out + i * out_pitch + j, 1, 2);
    __builtin_prefetch(out + i * out_pitch + kColumns - 1, 1, 2);
  }
  if (tile.r != nullptr) {
    KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
      for (int64_t j = 0; j < kColumns; j += kLine) __builtin_prefetch(tile.r + i * tile.r_pitch + column + j, 0, 2);
    }
  }

  Rows<T, kRows> a(tile.a, tile.a_pitch);
  const T* b = tile.b + column * tile.depth;
  const int64_t upcoming_step = tile.upcoming_step;
  for (const T* end = b + (tile.depth & ~int64_t{3}) * kColumns; b != end; a.advance(4), b += 4 * kColumns) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += upcoming_step;
    KERNELRY_UNROLLED for (int k = 0; k < 4; ++k) {
      KERNELRY_UNROLLED for (int64_t j = 0; j < kVectors * kLanes<T>; j += kLine)
          __builtin_prefetch(b + (k + 16) * kColumns + j);
      add_outer_product(a, k, b + k * kColumns, sums);
    }
  }
  for (const T* end = b + (tile.depth & 3) * kColumns; b != end; a.advance(1), b += kColumns)
    add_outer_product(a, 0, b, sums);

#define KERNELRY_EACH_SUM \
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j)
#define KERNELRY_AT(rows) (tile.rows + i * tile.rows##_pitch + column + j * kLanes<T>)
  if (tile.earlier != nullptr) {
    KERNELRY_EACH_SUM sums[i][j] = hn::Add(sums[i][j], hn::LoadU(d, KERNELRY_AT(earlier)));
  }
  const auto alpha = hn::Set(d, tile.alpha);
  if (tile.c != nullptr) {
    const auto beta = hn::Set(d, tile.beta);
    KERNELRY_EACH_SUM sums[i][j] = hn::MulAdd(sums[i][j], alpha, hn::Mul(hn::LoadU(d, KERNELRY_AT(c)), beta));
  } else if (tile.alpha != 1) {
    KERNELRY_EACH_SUM sums[i][j] = hn::Mul(sums[i][j], alpha);
  }
  if (tile.r != nullptr) {
    KERNELRY_EACH_SUM sums[i][j] = hn::Add(sums[i][j], hn::LoadU(d, KERNELRY_AT(r)));
  }
  if (tile.relu) {
    KERNELRY_EACH_SUM sums[i][j] = hn::IfThenZeroElse(hn::Lt(sums[i][j], hn::Zero(d)), sums[i][j]);
  }
  KERNELRY_EACH_SUM hn::StoreU(sums[i][j], d, out + i * out_pitch + j * kLanes<T>);
#undef KERNELRY_AT
#undef KERNELRY_EACH_SUM
}

#undef KERNELRY_UNROLLED

template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply(const Tile<T>& tile, int64_t columns) {
  const char* upcoming = tile.upcoming;
  for (int64_t column = 0; column < columns; column += kTileColumns<T>)
    multiply_one<T, kRows, kVectors>(tile, column, upcoming);
}

template <class T, int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply<T, kIndex / 2 + 1, kIndex % 2 + 1>...};
}

template <class T>
HWY_INLINE void multiply_any(const Tile<T>& tile, int64_t rows, int64_t columns) {
  static constexpr auto kFunctions = tile_functions<T>(std::make_integer_sequence<int, 2 * kTileRows>());
  kFunctions[2 * (rows - 1) + (columns > kLanes<T> ? 1 : 0)](tile, columns);
}

}  // namespace

void multiply_tile(const Tile<float>& tile, int64_t rows, int64_t columns) { multiply_any(tile, rows, columns); }
void multiply_tile(const Tile<double>& tile, int64_t rows, int64_t columns) { multiply_any(tile, rows, columns); }

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
