// The microkernel's interface: one tile of the product, held in registers.
#if defined(KERNELRY_GEMM_TILE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_TILE_INL_H
#undef KERNELRY_GEMM_TILE_INL_H
#else
#define KERNELRY_GEMM_TILE_INL_H
#endif

#include "cpu/convert-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// A tile is two vectors wide, and as tall as the registers allow: 16 on older x86, else 32. WebAssembly may be
// compiled for either, and needs one more register for want of a fused multiply-add.
inline constexpr int kTileRows = HWY_ARCH_WASM ? 5 : HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3 ? 6 : 12;
template <class T>
inline constexpr int64_t kTileColumns = 2 * kLanes<T>;

// The longest run of k in one block.
template <class T>
inline constexpr int64_t kMaxDepth = 2048 / sizeof(T);

// For packed rows of A: an odd number of cache lines, so that they fall into different sets.
template <class T>
constexpr int64_t pitch_for(int64_t depth) {
  constexpr int64_t kLine = 64 / sizeof(T);
  return ((depth + kLine - 1) / kLine | 1) * kLine;
}

template <class T>
struct Tile {
  const T* a;  // contiguous rows
  int64_t a_pitch;
  const T* b;  // panels of [depth][kTileColumns]
  int64_t depth;
  T* out;
  int64_t out_pitch;
  // out = alpha · (sum + earlier) + beta · c + r, where each of the three is contiguous rows, or null.
  const T* earlier;
  int64_t earlier_pitch;
  T alpha;
  T beta;
  const T* c;
  int64_t c_pitch;
  const T* r;
  int64_t r_pitch;
  bool relu;
  // Memory to bring into the L2 cache meanwhile, advancing this many bytes for every four k.
  const char* upcoming;
  int64_t upcoming_step;
};

// Computes tiles from left to right. `columns` are whole tiles, or else less than one, and then all rows need room
// for whole vectors.
void multiply_tile(const Tile<float>& tile, int64_t rows, int64_t columns);
void multiply_tile(const Tile<double>& tile, int64_t rows, int64_t columns);

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
