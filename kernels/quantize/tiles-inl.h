// The register tiles of products of bytes, and the panels in which they read b.
// A lane sums four products of bytes with VNNI, and else two of 16 bits, which cannot saturate as pairs of bytes do.
#if defined(KERNELRY_QUANTIZE_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_QUANTIZE_TILES_INL_H
#undef KERNELRY_QUANTIZE_TILES_INL_H
#else
#define KERNELRY_QUANTIZE_TILES_INL_H
#endif

#include <array>
#include <cstring>
#include <optional>
#include <span>

#include "cpu/convert-inl.h"
#include "gemm/byte_dot-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// With the vectors of b, a tile fills the registers.
inline constexpr int kTileRows = 6;
inline constexpr int kTileVectors = HWY_TARGET == HWY_AVX3 ? 4 : 2;
inline constexpr int64_t kWidth = kTileVectors * kLanes<int32_t>;

// A row of a is unsigned numbers, in runs that lie at the same distances from each row's start.
struct TileInput {
  const uint8_t* const* rows;
  std::span<const int64_t> runs;
  int64_t run_bytes;     // in whole words
  const int8_t* panel;   // for each group of b's rows, the bytes of each of its kWidth columns
  const int32_t* zeros;  // of those columns
  int64_t left;          // the first of them
};

// Each sum is of the products of one word of a's row and one lane of a panel's group.
template <class Dot, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const TileInput& in, int32_t* tile) {
  typename Dot::Sum sums[kRows * kVectors];
  const uint8_t* rows[kRows];
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i) sums[i] = Dot::zero();
#pragma GCC unroll 6
  for (int row = 0; row < kRows; ++row) rows[row] = in.rows[row];
  const int8_t* panel = in.panel;
  const int64_t run_bytes = in.run_bytes;
  for (const int64_t run : in.runs) {
    // A run is never empty. With a test before the loop, GCC would keep the sums in memory too.
    int64_t k = run;
    do {
      decltype(Dot::load(panel)) columns[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) columns[j] = Dot::load(panel + j * Dot::kGroup * kLanes<int32_t>);
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        int32_t word = 0;
        std::memcpy(&word, rows[row] + k, sizeof(word));
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j)
          sums[row * kVectors + j] = Dot::add(sums[row * kVectors + j], word, columns[j]);
      }
      panel += Dot::kGroup * kWidth;
      k += 4;
    } while (k < run + run_bytes);
  }
#pragma GCC unroll 24
  for (int i = 0; i < kRows * kVectors; ++i)
    Dot::store(sums[i], tile + i / kVectors * kWidth + i % kVectors * kLanes<int32_t>);
}

// a is int16.
struct PairDot {
  static constexpr int kGroup = 2;
  using Tag = hn::ScalableTag<int32_t>;
#if HWY_TARGET == HWY_SCALAR
  using Sum = uint32_t;
  static Sum zero() { return 0; }
  static const int8_t* load(const int8_t* pair) { return pair; }
  static Sum add(Sum sum, int32_t word, const int8_t* pair) {
    return sum + (word & 0xFFFF) * pair[0] + (word >> 16) * pair[1];
  }
  static void store(Sum sum, int32_t* to) { *to = static_cast<int32_t>(sum); }
#else
  using Halves = hn::ScalableTag<int16_t>;
  struct Sum {
    hn::Vec<Tag> first, second;  // only some instruction sets use both
  };
  static HWY_INLINE Sum zero() { return {hn::Zero(Tag()), hn::Zero(Tag())}; }
  static HWY_INLINE hn::Vec<Halves> load(const int8_t* pairs) {
    return hn::PromoteTo(Halves(), hn::LoadU(hn::Rebind<int8_t, Halves>(), pairs));
  }
  static HWY_INLINE Sum add(Sum sum, int32_t word, hn::Vec<Halves> pairs) {
    sum.first =
        hn::ReorderWidenMulAccumulate(Tag(), hn::BitCast(Halves(), hn::Set(Tag(), word)), pairs, sum.first, sum.second);
    return sum;
  }
  static HWY_INLINE void store(Sum sum, int32_t* to) {
    hn::StoreU(hn::RearrangeToOddPlusEven(sum.first, sum.second), Tag(), to);
  }
#endif
};

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// a is uint8.
struct QuadDot {
  static constexpr int kGroup = 4;
  using Tag = hn::ScalableTag<int32_t>;
  using Sum = Floats;
  static HWY_INLINE Sum zero() { return hn::Zero(hn::ScalableTag<float>()); }
  static HWY_INLINE Ints load(const int8_t* quads) {
    return hn::BitCast(Tag(), hn::LoadU(hn::ScalableTag<int8_t>(), quads));
  }
  static HWY_INLINE Sum add(Sum sum, int32_t word, Ints quads) {
    return VnniDot::add(sum, hn::Set(Tag(), word), quads);
  }
  static HWY_INLINE void store(Sum sum, int32_t* to) {
    hn::StoreU(sum, hn::ScalableTag<float>(), reinterpret_cast<float*>(to));
  }
};

// Without VNNI, for a b within ±64, as a "reduced range" is. A pair of products then fits 16 bits.
struct SmallQuadDot : QuadDot {
  static HWY_INLINE Sum add(Sum sum, int32_t word, Ints quads) {
    // AVX2 has no register left for these.
    alignas(64) static constexpr std::array<uint64_t, 8> kOnes{kFourOnes, kFourOnes, kFourOnes, kFourOnes,
                                                               kFourOnes, kFourOnes, kFourOnes, kFourOnes};
    Ints pairs;
    // NOLINTNEXTLINE(portability-no-assembler)
    asm("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
        : "+v"(sum.raw), "=&v"(pairs.raw)
        : "v"(hn::Set(Tag(), word).raw), "v"(quads.raw), "m"(kOnes));
    return sum;
  }

  static constexpr uint64_t kFourOnes = 0x0001000100010001;
};
#endif

// Each run is a tap, with a byte for each column. This takes off b's zero points, which the other tiles leave.
template <int kRows, int kVectors>
HWY_NOINLINE void depthwise_tile(const TileInput& in, int32_t* tile) {
  const hn::ScalableTag<int32_t> d;
  for (int64_t j = 0; j < kVectors * kLanes<int32_t>; j += kLanes<int32_t>) {
    hn::Vec<decltype(d)> sums[kRows];
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) sums[row] = hn::Zero(d);
    const auto zeros = hn::LoadU(d, in.zeros + j);
    const int8_t* panel = in.panel + j;
    for (const int64_t tap : in.runs) {
      const auto weights = hn::Sub(hn::PromoteTo(d, hn::LoadU(hn::Rebind<int8_t, decltype(d)>(), panel)), zeros);
      panel += kWidth;
#pragma GCC unroll 6
      for (int row = 0; row < kRows; ++row) {
        const auto x =
            hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), in.rows[row] + tap + in.left + j));
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4
        // Twice as fast as a product of 32 bits on Intel's CPUs, and the same, since the upper halves of x are zero.
        const hn::ScalableTag<int16_t> halves;
        auto unused = hn::Zero(d);
        sums[row] =
            hn::ReorderWidenMulAccumulate(d, hn::BitCast(halves, x), hn::BitCast(halves, weights), sums[row], unused);
#else
        sums[row] = hn::Add(sums[row], hn::Mul(x, weights));
#endif
      }
    }
#pragma GCC unroll 6
    for (int row = 0; row < kRows; ++row) hn::StoreU(sums[row], d, tile + row * kWidth + j);
  }
}

// Writes a panel, with signed bytes, and after it the sums of its columns. `order` names for each of its rows the row
// of `from`, of which kWidth bytes are read, or is negative for zeros.
template <int kGroup>
void pack_panel(const uint8_t* from, int64_t row_step, std::span<const int64_t> order, bool is_signed, int8_t* to) {
  const hn::ScalableTag<uint32_t> d;
  const hn::Rebind<hwy::UnsignedFromSize<kGroup>, decltype(d)> stored;
  const auto middle = hn::Set(d, 0x80);
  const auto flip = is_signed ? middle : hn::Zero(d);
  hn::Vec<decltype(d)> sums[kTileVectors];
  for (auto& sum : sums) sum = hn::Zero(d);
  for (size_t k = 0; k < order.size(); k += kGroup) {
#pragma GCC unroll 4
    for (int j = 0; j < kTileVectors; ++j, to += kGroup * kLanes<int32_t>) {
      auto group = hn::Zero(d);
#pragma GCC unroll 4
      for (int i = kGroup - 1; i >= 0; --i) {
        group = hn::ShiftLeft<8>(group);
        if (order[k + i] < 0) continue;
        const uint8_t* bytes = from + order[k + i] * row_step + j * kLanes<int32_t>;
        const auto raised = hn::Xor(hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), bytes)), flip);
        sums[j] = hn::Add(sums[j], hn::Sub(raised, middle));
        group = hn::Or(group, hn::Xor(raised, middle));
      }
      if constexpr (kGroup == 4) {
        hn::StoreU(group, d, reinterpret_cast<uint32_t*>(to));
      } else {
        hn::StoreU(hn::TruncateTo(stored, group), stored, reinterpret_cast<hn::TFromD<decltype(stored)>*>(to));
      }
    }
  }
  std::memcpy(to, static_cast<const void*>(sums), sizeof(int32_t) * kWidth);
}

// One way to multiply.
struct TileSet {
  using Tile = void (*)(const TileInput&, int32_t*);

  int64_t group;     // of b's rows, and of a's elements in a word
  int64_t a_bytes;   // of an element
  Tile tiles[2][2];  // for one row or all, and for half of the columns or all
  decltype(&pack_panel<1>) pack;

  template <class Dot>
  static TileSet of() {
    return {Dot::kGroup,
            4 / Dot::kGroup,
            {{multiply_tile<Dot, 1, kTileVectors / 2>, multiply_tile<Dot, 1, kTileVectors>},
             {multiply_tile<Dot, kTileRows, kTileVectors / 2>, multiply_tile<Dot, kTileRows, kTileVectors>}},
            pack_panel<Dot::kGroup>};
  }

  static TileSet best(bool depthwise) {
    if (depthwise) {
      return {1,
              1,
              {{depthwise_tile<1, kTileVectors / 2>, depthwise_tile<1, kTileVectors>},
               {depthwise_tile<kTileRows, kTileVectors / 2>, depthwise_tile<kTileRows, kTileVectors>}},
              pack_panel<1>};
    }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    if (VnniDot::is_supported()) return of<QuadDot>();
#endif
    return of<PairDot>();
  }

  // A faster one for a b within ±64, if there is any.
  static std::optional<TileSet> for_small_weights() {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
    if (!VnniDot::is_supported()) return of<SmallQuadDot>();
#endif
    return std::nullopt;
  }
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
