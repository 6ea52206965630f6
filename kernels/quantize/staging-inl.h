// The factor a of a product of bytes as the tiles read it: unsigned, with a pixel's channels side by side, and with its
// padding in memory. Patches are then read in place. A matrix is an image of one line, whose pixels are its rows.
#if defined(KERNELRY_QUANTIZE_STAGING_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_QUANTIZE_STAGING_INL_H
#undef KERNELRY_QUANTIZE_STAGING_INL_H
#else
#define KERNELRY_QUANTIZE_STAGING_INL_H
#endif

#include <vector>

#include "core/arithmetic.h"
#include "core/host_buffer.h"
#include "core/strided.h"
#include "cpu/pieces.h"
#include "kernelry/cpu_kernel.h"
#include "quantize/product.h"
#include "quantize/tiles-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// to[column · to_step + row] = from[row · from_step + column]
template <class T>
HWY_NOINLINE void transpose_matrix(const T* from, int64_t from_step, int64_t rows, int64_t columns, T* to,
                                   int64_t to_step) {
#if HWY_TARGET != HWY_SCALAR
  // The last squares overlap those before them.
  constexpr int kSide = 16 / sizeof(T);
  const hn::Full128<T> d;
  for (int64_t j = 0; rows >= kSide && columns >= kSide && j < columns; j += kSide) {
    const int64_t left = std::min(j, columns - kSide);
    for (int64_t i = 0; i < rows; i += kSide) {
      const int64_t top = std::min(i, rows - kSide);
      hn::Vec<decltype(d)> lines[2][kSide];
#pragma GCC unroll 16
      for (int line = 0; line < kSide; ++line) lines[0][line] = hn::LoadU(d, from + (top + line) * from_step + left);
#pragma GCC unroll 4
      for (int round = 0; round < (kSide == 16 ? 4 : 2); ++round) {
        const auto* before = lines[round % 2];
#pragma GCC unroll 8
        for (int line = 0; line < kSide / 2; ++line) {
          lines[1 - round % 2][2 * line] = hn::InterleaveLower(d, before[line], before[line + kSide / 2]);
          lines[1 - round % 2][2 * line + 1] = hn::InterleaveUpper(d, before[line], before[line + kSide / 2]);
        }
      }
#pragma GCC unroll 16
      for (int line = 0; line < kSide; ++line) hn::StoreU(lines[0][line], d, to + (left + line) * to_step + top);
    }
  }
  if (rows >= kSide && columns >= kSide) return;
#endif
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < columns; ++column) to[column * to_step + row] = from[row * from_step + column];
  }
}

class Staging {
 public:
  // `shape` is a's.
  Staging(const quantize::Product& p, const Shape& shape, const TileSet& set)
      : size_(set.a_bytes), flip_(p.a.dtype() == DType::int8 ? 0x80 : 0) {
    if (p.geometry) {
      images_ = p.batch[0];
      channels_ = p.k / p.geometry->each(&window::Axis::taps).count() * (p.depthwise ? p.n : p.batch[1]);
      axes_ = p.geometry->axes;
      planar_ = p.a.column != 1 && channels_ > 1;
    } else {
      channels_ = p.k;
      const int64_t rows = p.k == 0 ? 0 : shape.count() / p.k;
      axes_ = {{rows, 0, rows, 1, 1, 1, 0}};
    }
    given_ = padded_ = {images_};
    Shape taps;
    for (const window::Axis& axis : axes_) {
      given_.push_back(axis.size);
      padded_.push_back(
          std::max(axis.pad + axis.size, (axis.outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1));
      taps.push_back(axis.taps);
    }
    const Shape whole = joined(padded_, {channels_ * size_});
    bytes_ = whole.count();
    const Strides steps = dense_strides(whole);
    Strides tap_steps;
    for (size_t i = 0; i < axes_.size(); ++i) {
      outputs_.push_back(axes_[i].outputs);
      output_steps_.push_back(steps[i + 1] * axes_[i].stride);
      tap_steps.push_back(steps[i + 1] * axes_[i].dilation);
    }
    const int64_t in_group = p.k / taps.count();
    batch_steps = p.geometry ? Strides{steps[0], in_group * size_} : p.a.batch;
    for (size_t i = 0; !p.geometry && i < batch_steps.rank(); ++i) batch_steps[i] *= size_;

    // Where the taps along the last axis touch, they are one run.
    const int64_t joint = in_group == channels_ && axes_.back().dilation == 1 ? taps.back() : 1;
    length = in_group * joint;
    for (int64_t first = 0; length > 0 && first < taps.count(); first += joint) {
      runs.push_back(offset_at(taps, tap_steps, first));
      for (int64_t i = 0; i < round_up(length, set.group); ++i)
        order.push_back(i < length ? i % in_group * taps.count() + first + i / in_group : -1);
    }
    copies_ = padded_ != given_ || flip_ != 0 || size_ != 1 || length % set.group != 0 || p.depthwise;
    by_blocks_ = (copies_ || planar_) && taps.count() == 1 && in_group == channels_ && padded_ == given_ &&
                 outputs_.count() * images_ == given_.count();
  }

  // `zero` is the unsigned number that pads it.
  const uint8_t* stage(const void* data, uint8_t zero, std::array<HostBuffer, 2>& memory, CpuContext& context) const {
    const auto* from = static_cast<const uint8_t*>(data);
    if (length == 0 || by_blocks_) return from;
    const int64_t task_pixels = round_up(ceil_div(kTaskBytes, channels_), 64);
    if (const int64_t pixels = given_.count() / images_; planar_ && pixels > 0) {
      memory[0] = HostBuffer(given_.count() * channels_);
      auto* to = static_cast<uint8_t*>(memory[0].data());
      const int64_t parts = std::max<int64_t>(pixels / task_pixels, 1);
      context.parallel_for(images_ * parts, [&](size_t task) {
        const int64_t image = static_cast<int64_t>(task) / parts * pixels * channels_;
        const int64_t part = static_cast<int64_t>(task) % parts;
        const int64_t first = part * task_pixels;
        transpose_matrix(from + image + first, pixels, channels_, part + 1 == parts ? pixels - first : task_pixels,
                         to + image + first * channels_, channels_);
      });
      from = to;
    }
    if (!copies_) return from;
    // Tiles read whole words and vectors.
    memory[1] = HostBuffer(bytes_ + kWidth + 4);
    auto* to = static_cast<uint8_t*>(memory[1].data());
    std::fill_n(to + bytes_, kWidth + 4, 0);
    for_each_range(context, padded_.count(), task_pixels,
                   [&](int64_t first, int64_t end) { pad_pixels(from, zero, first, end, to); });
    return to;
  }

  // `matrix` is an offset by batch_steps. The rows may lie in the thread's scratch.
  void find_rows(const uint8_t* staged, int64_t matrix, int64_t first, int64_t count, const uint8_t** rows,
                 CpuContext& context) const {
    if (length == 0) return void(std::fill_n(rows, count, staged));
    if (by_blocks_) {
      const uint8_t* block = stage_block(staged + matrix / size_, first, count, context);
      for (int64_t i = 0; i < count; ++i) rows[i] = block + i * channels_ * size_;
      return;
    }
    for_each_run(outputs_, output_steps_, first, count, [&](int64_t offset, int64_t done, int64_t pixels) {
      for (int64_t i = 0; i < pixels; ++i) rows[done + i] = staged + matrix + offset + i * output_steps_.back();
    });
  }

  int32_t sum_of_row(const uint8_t* row) const { return size_ == 1 ? sum_as<uint8_t>(row) : sum_as<int16_t>(row); }

  Strides batch_steps;         // in bytes
  std::vector<int64_t> runs;   // of a row, in bytes from its start
  int64_t length = 0;          // of a run, in elements
  std::vector<int64_t> order;  // the row of b for each element of the runs; -1 for those that fill a run's last word

 private:
  static constexpr int64_t kTaskBytes = 1 << 16;

  const uint8_t* stage_block(const uint8_t* image, int64_t first, int64_t count, CpuContext& context) const {
    const int64_t elements = count * channels_;
    const int64_t room = round_up(elements * size_ + 4, 64);
    auto* to = static_cast<uint8_t*>(context.scratch(room + elements));
    const uint8_t* from = planar_ ? to + room : image + first * channels_;
    if (planar_) transpose_matrix(image + first, outputs_.count(), channels_, count, to + room, channels_);
    if (!copies_) return from;
    copy(from, elements, to);
    std::fill_n(to + elements * size_, 4, 0);
    return to;
  }

  void pad_pixels(const uint8_t* from, uint8_t zero, int64_t first, int64_t end, uint8_t* to) const {
    const Strides steps = dense_strides(given_);
    while (first < end) {
      Shape at = position_at(padded_, first);
      const int64_t count = std::min(end - first, padded_.back() - at.back());
      bool inside = true;
      for (size_t i = 0; i < axes_.size(); ++i) {
        at[i + 1] -= axes_[i].pad;
        inside = inside && (i + 1 == axes_.size() || (at[i + 1] >= 0 && at[i + 1] < axes_[i].size));
      }
      const int64_t start = inside ? std::clamp<int64_t>(-at.back(), 0, count) : count;
      const int64_t stop = std::clamp(given_.back() - at.back(), start, count);
      fill(zero, start * channels_, to + first * channels_ * size_);
      if (stop > start)
        copy(from + (offset_of(at, steps) + start) * channels_, (stop - start) * channels_,
             to + (first + start) * channels_ * size_);
      fill(zero, (count - stop) * channels_, to + (first + stop) * channels_ * size_);
      first += count;
    }
  }

  void fill(uint8_t zero, int64_t count, uint8_t* to) const {
    if (size_ == 1) return void(std::fill_n(to, count, zero));
    std::fill_n(reinterpret_cast<int16_t*>(to), count, zero);
  }

  // Flipping the top bit turns an int8 into a uint8 that is 128 more, which changes no difference from a zero point.
  void copy(const uint8_t* from, int64_t count, uint8_t* to) const {
    const uint8_t flip = flip_;
    if (size_ == 1 && flip == 0) return void(std::memcpy(to, from, count));
    if (size_ == 1) {
      return for_vectors<uint8_t>(count, [=](auto d, int64_t i) HWY_ATTR {
        hn::StoreU(hn::Xor(hn::LoadU(d, from + i), hn::Set(d, flip)), d, to + i);
      });
    }
    for_vectors<int16_t>(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto wide = hn::PromoteTo(d, hn::LoadU(hn::Rebind<uint8_t, decltype(d)>(), from + i));
      hn::StoreU(hn::Xor(wide, hn::Set(d, flip)), d, reinterpret_cast<int16_t*>(to) + i);
    });
  }

  template <class T>
  int32_t sum_as(const uint8_t* row) const {
    const hn::ScalableTag<int32_t> d;
    auto sums = hn::Zero(d);
    uint32_t rest = 0;
    for (const int64_t run : runs) {
      const auto* from = reinterpret_cast<const T*>(row + run);
      int64_t i = 0;
      for (; i + kLanes<int32_t> <= length; i += kLanes<int32_t>)
        sums = hn::Add(sums, hn::PromoteTo(d, hn::LoadU(hn::Rebind<T, decltype(d)>(), from + i)));
      for (; i < length; ++i) rest += from[i];
    }
    return static_cast<int32_t>(rest + hn::GetLane(hn::SumOfLanes(d, sums)));
  }

  int64_t size_;  // of an element
  uint8_t flip_;
  int64_t images_ = 1;
  int64_t channels_ = 0;
  std::vector<window::Axis> axes_;
  Shape given_;  // the images and their pixels
  Shape padded_;
  int64_t bytes_ = 0;
  Shape outputs_;
  Strides output_steps_;
  bool planar_ = false;
  bool copies_ = false;
  bool by_blocks_ = false;  // where each pixel is one row, so that the copy can stay in the cache
};

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
