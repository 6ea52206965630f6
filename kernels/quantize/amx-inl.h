// Products of bytes on Intel's matrix unit, which reads the panels of the VNNI tiles as they are.
#if defined(KERNELRY_QUANTIZE_AMX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_QUANTIZE_AMX_INL_H
#undef KERNELRY_QUANTIZE_AMX_INL_H
#else
#define KERNELRY_QUANTIZE_AMX_INL_H
#endif

#include "quantize/tiles-inl.h"

#if HWY_ARCH_X86_64 && defined(__linux__)
#include <sys/syscall.h>
#include <unistd.h>
#endif

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

inline constexpr int64_t kAmxRows = 32;
inline constexpr int64_t kAmxDepth = 64;  // of which a run must be a multiple

#if HWY_ARCH_X86_64 && HWY_TARGET == HWY_AVX3 && defined(__linux__)
// NOLINTBEGIN(portability-no-assembler)

// Linux hands the registers out only to a process that asks.
inline bool has_amx() {
  static const bool kGranted = [] {
    constexpr int kRequestPermission = 0x1023;
    constexpr int kTileData = 18;
    std::array<unsigned, 4> words{};
    const bool has_bytes =
        __get_cpuid_count(7, 0, words.data(), &words[1], &words[2], &words[3]) != 0 && (words[3] >> 25 & 1) != 0;
    return has_bytes && syscall(SYS_arch_prctl, kRequestPermission, kTileData) == 0;
  }();
  return kGranted;
}

// While it lives, the thread's registers are squares of 16 by 16 words.
class AmxTiles {
 public:
  AmxTiles() {
    struct alignas(64) Shapes {
      std::array<uint8_t, 16> palette{1};
      std::array<uint16_t, 16> bytes{64, 64, 64, 64, 64, 64, 64, 64};
      std::array<uint8_t, 16> rows{16, 16, 16, 16, 16, 16, 16, 16};
    };
    static constexpr Shapes kShapes;
    asm volatile("ldtilecfg %0" : : "m"(kShapes));
  }
  AmxTiles(const AmxTiles&) = delete;
  AmxTiles& operator=(const AmxTiles&) = delete;
  ~AmxTiles() { asm volatile("tilerelease"); }
};

// As multiply_tile, for kAmxRows rows that lie `pitch` apart. Registers 0 to 3 are sums, 4 and 5 are a, 6 and 7 are b.
inline void multiply_with_amx(const TileInput& in, int64_t pitch, int64_t width, int32_t* tile) {
  constexpr int64_t kLine = 4 * kWidth;  // bytes, of a panel and of the tile
  for (int64_t left = 0; left < width; left += 32) {
    asm volatile("tilezero %tmm0\n\ttilezero %tmm1\n\ttilezero %tmm2\n\ttilezero %tmm3");
    const int8_t* b = in.panel + 4 * left;
    for (const int64_t run : in.runs) {
      for (int64_t k = run; k < run + in.run_bytes; k += kAmxDepth, b += kAmxDepth * kWidth) {
        asm volatile(
            "tileloadd (%0,%2), %%tmm4\n\ttileloadd (%3,%4), %%tmm6\n\ttdpbusd %%tmm6, %%tmm4, %%tmm0\n\t"
            "tileloadd 64(%3,%4), %%tmm7\n\ttdpbusd %%tmm7, %%tmm4, %%tmm1\n\t"
            "tileloadd (%1,%2), %%tmm5\n\ttdpbusd %%tmm6, %%tmm5, %%tmm2\n\ttdpbusd %%tmm7, %%tmm5, %%tmm3"
            :
            : "r"(in.rows[0] + k), "r"(in.rows[16] + k), "r"(pitch), "r"(b), "r"(kLine)
            : "memory");
      }
    }
    asm volatile(
        "tilestored %%tmm0, (%0,%2)\n\ttilestored %%tmm1, 64(%0,%2)\n\t"
        "tilestored %%tmm2, (%1,%2)\n\ttilestored %%tmm3, 64(%1,%2)"
        :
        : "r"(tile + left), "r"(tile + 16 * kWidth + left), "r"(kLine)
        : "memory");
  }
}

// NOLINTEND(portability-no-assembler)
#else

inline bool has_amx() { return false; }
class AmxTiles {};
inline void multiply_with_amx(const TileInput& /*in*/, int64_t /*pitch*/, int64_t /*width*/, int32_t* /*tile*/) {}

#endif

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
