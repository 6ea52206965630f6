// The microkernel: one tile of the product, held in registers.
#if defined(KERNELRY_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_TILE_INL_H
#undef KERNELRY_GEMM_TILE_INL_H
#else
#define KERNELRY_GEMM_TILE_INL_H
#endif

#include <array>
#include <utility>

#include "cpu/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// A tile is two vectors wide, and as tall as the registers allow: 16 on older x86, else 32.
inline constexpr int kTileRows = HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 6 : 12;
template <class T>
inline constexpr int64_t kTileColumns = 2 * kLanes<T>;

// The longest run of k in one block.
template <class T>
inline constexpr int64_t kMaxDepth = 2048 / sizeof(T);

// Packed rows of A lie this far apart. It is a constant, so one register addresses them all, and an odd number of
// cache lines, so they fall into different sets.
template <class T>
inline constexpr int64_t kPitchA = kMaxDepth<T> + 64 / sizeof(T);

template <class T>
struct Tile {
  const T* a;  // rows, kPitchA apart
  const T* b;  // [depth][kTileColumns]
  int64_t depth;
  T* out;
  int64_t out_pitch;
  bool accumulate;  // add what `out` holds
  // out = alpha · sum + beta · c
  T alpha;
  T beta;
  const T* c;  // contiguous rows, or null
  int64_t c_pitch;
  // Memory to bring into the L2 cache meanwhile, advancing this many bytes for every four k.
  const char* upcoming;
  int64_t upcoming_step;
};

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

template <class T, int kRows, int kVectors>
HWY_INLINE void add_outer_product(const T* a, const T* b, hn::Vec<hn::ScalableTag<T>> (&sums)[kRows][kVectors]) {
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> row[kVectors];
  KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j) row[j] = hn::Load(d, b + j * kLanes<T>);
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
    const auto factor = hn::Set(d, a[i * kPitchA<T>]);
    KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j) accumulate(sums[i][j], factor, row[j]);
  }
}

template <class T, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const Tile<T>& tile) {
  constexpr int64_t kColumns = kTileColumns<T>;
  constexpr int64_t kLine = 64 / sizeof(T);
  const hn::ScalableTag<T> d;
  hn::Vec<decltype(d)> sums[kRows][kVectors];
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
    KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::Zero(d);
    for (int64_t j = 0; j < kColumns; j += kLine) __builtin_prefetch(tile.out + i * tile.out_pitch + j, 1, 2);
    __builtin_prefetch(tile.out + i * tile.out_pitch + kColumns - 1, 1, 2);
  }

  const T* a = tile.a;
  const T* b = tile.b;
  const char* upcoming = tile.upcoming;
  const int64_t upcoming_step = tile.upcoming_step;
  for (const T* end = a + (tile.depth & ~int64_t{3}); a != end; a += 4, b += 4 * kColumns) {
    __builtin_prefetch(upcoming, 0, 2);
    upcoming += upcoming_step;
    KERNELRY_UNROLLED for (int k = 0; k < 4; ++k) {
      KERNELRY_UNROLLED for (int64_t j = 0; j < kVectors * kLanes<T>; j += kLine)
          __builtin_prefetch(b + (k + 16) * kColumns + j);
      add_outer_product(a + k, b + k * kColumns, sums);
    }
  }
  for (const T* end = tile.a + tile.depth; a != end; ++a, b += kColumns) add_outer_product(a, b, sums);

  // Copied, or each store would make the compiler read them again.
  const Tile<T> end = tile;
  KERNELRY_UNROLLED for (int i = 0; i < kRows; ++i) {
    KERNELRY_UNROLLED for (int j = 0; j < kVectors; ++j) {
      T* out = end.out + i * end.out_pitch + j * kLanes<T>;
      const auto sum = end.accumulate ? hn::Add(sums[i][j], hn::LoadU(d, out)) : sums[i][j];
      if (end.c == nullptr) {
        hn::StoreU(hn::Mul(sum, hn::Set(d, end.alpha)), d, out);
      } else {
        const auto bias = hn::Mul(hn::LoadU(d, end.c + i * end.c_pitch + j * kLanes<T>), hn::Set(d, end.beta));
        hn::StoreU(hn::MulAdd(sum, hn::Set(d, end.alpha), bias), d, out);
      }
    }
  }
}

#undef KERNELRY_UNROLLED

template <class T, int... kIndex>
constexpr auto tile_functions(std::integer_sequence<int, kIndex...> /*indices*/) {
  return std::array{multiply_tile<T, kIndex / 2 + 1, kIndex % 2 + 1>...};
}

// Computes whole vectors, so `tile.out` needs room for `columns` rounded up.
template <class T>
HWY_INLINE void multiply_tile(const Tile<T>& tile, int64_t rows, int64_t columns) {
  static constexpr auto kFunctions = tile_functions<T>(std::make_integer_sequence<int, 2 * kTileRows>());
  kFunctions[2 * (rows - 1) + (columns > kLanes<T> ? 1 : 0)](tile);
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
