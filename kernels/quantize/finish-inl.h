// From a tile's products to the elements of y.
#if defined(KERNELRY_QUANTIZE_FINISH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_QUANTIZE_FINISH_INL_H
#undef KERNELRY_QUANTIZE_FINISH_INL_H
#else
#define KERNELRY_QUANTIZE_FINISH_INL_H
#endif

#include <array>

#include "quantize/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

inline constexpr int64_t kBlockRows = 16 * kTileRows;

// With a unsigned and b signed, a sum is: products − a_zero · sums − row_sum · zeros + offsets.
struct Terms {
  // Of a panel's columns.
  std::array<int32_t, kWidth> sums;  // of their elements less their zero points
  std::array<int32_t, kWidth> zeros;
  std::array<int32_t, kWidth> offsets;
  std::array<float, kWidth> factors;
  std::array<float, kWidth> addends;
  // Of a block's rows. Unless they are `by_row`, their part is in the offsets.
  bool by_row;
  std::array<int32_t, kBlockRows> a_zeros;
  std::array<int32_t, kBlockRows> row_sums;
  std::array<float, kBlockRows> a_scales;
  // Of bytes.
  int32_t y_zero;
  int32_t y_lowest;
};

// Writes whole vectors of `rows` rows, the first of which is the block's row `top`.
template <class Y>
HWY_NOINLINE void finish_tile(const int32_t* tile, const Terms& terms, int64_t top, int64_t rows, int64_t width,
                              void* y, int64_t row_step) {
  const hn::ScalableTag<int32_t> d;
  const hn::ScalableTag<float> reals;
  const bool by_row = terms.by_row;
  const auto lowest = hn::Set(reals, static_cast<float>(terms.y_lowest - terms.y_zero));
  const auto highest = hn::Add(lowest, hn::Set(reals, 255));
  const auto y_zero = hn::Set(d, terms.y_zero);
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t j = 0; j < width; j += kLanes<int32_t>) {
      auto sum = hn::Add(hn::LoadU(d, tile + row * kWidth + j), hn::LoadU(d, &terms.offsets[j]));
      auto factor = hn::LoadU(reals, &terms.factors[j]);
      if (by_row) {
        sum = hn::Sub(sum, hn::Add(hn::Mul(hn::LoadU(d, &terms.sums[j]), hn::Set(d, terms.a_zeros[top + row])),
                                   hn::Mul(hn::LoadU(d, &terms.zeros[j]), hn::Set(d, terms.row_sums[top + row]))));
        factor = hn::Mul(factor, hn::Set(reals, terms.a_scales[top + row]));
      }
      Y* to = static_cast<Y*>(y) + row * row_step + j;
      // For the next panel: the rows are too many streams for the processor to follow.
      if constexpr (sizeof(Y) == 4) __builtin_prefetch(reinterpret_cast<const char*>(to) + kWidth * sizeof(Y));
      const auto scaled = hn::Mul(hn::ConvertTo(reals, sum), factor);
      if constexpr (std::is_same_v<Y, int32_t>) {
        hn::StoreU(sum, d, to);
      } else if constexpr (std::is_same_v<Y, float>) {
        hn::StoreU(hn::Add(scaled, hn::LoadU(reals, &terms.addends[j])), reals, to);
      } else {
        // Floats near this number are 1 apart, so the sum rounds to even, and has the result in its low bits.
        const auto rounded = hn::Add(hn::Min(hn::Max(scaled, lowest), highest), hn::Set(reals, 0x1.8p23F));
        const auto level = hn::BitCast(hn::ScalableTag<uint32_t>(), hn::Add(hn::BitCast(d, rounded), y_zero));
        const hn::Rebind<uint8_t, decltype(d)> bytes;
        hn::StoreU(hn::TruncateTo(bytes, level), bytes, to);
      }
    }
  }
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
