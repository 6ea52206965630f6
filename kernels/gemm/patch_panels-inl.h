// The loader of a convolution's patches as B, for images whose rows lie side by side. Each row of B is one channel
// under one tap, which is a few runs of the image's rows.
#if defined(KERNELRY_GEMM_PATCH_PANELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_PATCH_PANELS_INL_H
#undef KERNELRY_GEMM_PATCH_PANELS_INL_H
#else
#define KERNELRY_GEMM_PATCH_PANELS_INL_H
#endif

#include "core/arithmetic.h"
#include "core/strided.h"
#include "gemm/cpu_blocking.h"
#include "gemm/tile-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

class PatchPanels {
 public:
  explicit PatchPanels(const gemm::Patches& patches)
      : patches_(patches), taps_(patches.geometry.each(&window::Axis::taps)) {}

  // As pack_panels(), for a run of k and some pixels.
  template <class S>
  void pack(const S* x, gemm::Range run, gemm::Range pixels, Wide<S>* to) const {
    using T = Wide<S>;
    constexpr int64_t kWidth = kTileColumns<T>;
    const int64_t taps = taps_.count();
    const window::Axis& last = patches_.geometry.axes.back();
    // From one channel to the next under the same tap.
    const int64_t k_step = patches_.channels_inner ? 1 : taps;
    for (int64_t tap = 0; tap < taps; ++tap) {
      const int64_t first_k = patches_.channels_inner ? tap * patches_.channels : tap;
      const auto channels_before = [&](int64_t k) {
        return std::min(ceil_div(std::max<int64_t>(k - first_k, 0), k_step), patches_.channels);
      };
      const int64_t first = channels_before(run.first);
      const int64_t end = channels_before(run.first + run.count);
      const Shape at = position_at(taps_, tap);
      for (int64_t j = 0; j < pixels.count && first < end; j += kWidth) {
        std::array<Piece, kWidth> pieces;
        const size_t count = find_pieces(at, {pixels.first + j, std::min(kWidth, pixels.count - j)}, pieces.data());
        T* row = to + j * run.count + (first_k + first * k_step - run.first) * kWidth;
        std::array<hwy::MakeUnsigned<T>, kWidth> mask{};
        const bool masked = mask_of(std::span(pieces).first(count), mask);
        for (int64_t channel = first; channel < end; ++channel, row += k_step * kWidth) {
          const S* plane = x + channel * patches_.channel_step;
          // What is read beyond the pieces lies between the same pieces of the two neighbouring channels.
          if (masked && channel > 0 && channel + 1 < patches_.channels) {
            const S* from = plane + (pieces[0].offset - pieces[0].column);
            for_vectors<T>(kWidth, [&](auto d, int64_t i) HWY_ATTR {
              const auto kept = hn::BitCast(d, hn::LoadU(hn::RebindToUnsigned<decltype(d)>(), mask.data() + i));
              hn::StoreU(hn::And(load_wide(d, from + i), kept), d, row + i);
            });
            continue;
          }
          for_vectors<T>(kWidth, [&](auto d, int64_t i) HWY_ATTR { hn::StoreU(hn::Zero(d), d, row + i); });
          for (const Piece& piece : std::span(pieces).first(count))
            widen(plane + piece.offset, last.stride * last.step, piece.count, row + piece.column);
        }
      }
    }
  }

 private:
  // Neighbours in a row of the image.
  struct Piece {
    int64_t offset;
    int64_t column;  // of the panel
    int64_t count;
  };

  // Sets the bits of the pieces' columns. False unless they lie in the image as they do in the panel.
  template <class Bits, size_t kWidth>
  bool mask_of(std::span<const Piece> pieces, std::array<Bits, kWidth>& mask) const {
    const window::Axis& last = patches_.geometry.axes.back();
    if (pieces.empty() || last.stride * last.step != 1 || patches_.channel_step < int64_t{kWidth}) return false;
    for (const Piece& piece : pieces) {
      if (piece.offset - piece.column != pieces[0].offset - pieces[0].column) return false;
      std::fill_n(mask.begin() + piece.column, piece.count, ~Bits{0});
    }
    return true;
  }

  // Those that a tap has for these pixels, without the padding. It returns how many there are.
  size_t find_pieces(const Shape& tap, gemm::Range pixels, Piece* pieces) const {
    const std::vector<window::Axis>& axes = patches_.geometry.axes;
    const window::Axis& last = axes.back();
    size_t count = 0;
    for (int64_t done = 0, length = 0; done < pixels.count; done += length) {
      const int64_t column = (pixels.first + done) % last.outputs;
      length = std::min(last.outputs - column, pixels.count - done);
      const int64_t left = column * last.stride + tap.back() * last.dilation - last.pad;
      const int64_t first = ceil_div(std::max<int64_t>(-left, 0), last.stride);
      const int64_t end = std::min(length, ceil_div(std::max<int64_t>(last.size - left, 0), last.stride));
      int64_t offset = (left + first * last.stride) * last.step;
      bool inside = first < end;
      int64_t row = (pixels.first + done) / last.outputs;
      for (size_t i = axes.size() - 1; i-- > 0; row /= axes[i].outputs) {
        const int64_t position = row % axes[i].outputs * axes[i].stride + tap[i] * axes[i].dilation - axes[i].pad;
        inside = inside && position >= 0 && position < axes[i].size;
        offset += position * axes[i].step;
      }
      if (inside) pieces[count++] = {offset + row * patches_.image_step, done + first, end - first};
    }
    return count;
  }

  gemm::Patches patches_;
  Shape taps_;
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
