#include "sample/cpu_sampler.h"

#include "core/arithmetic.h"
#include "core/host_buffer.h"
#include "core/strided.h"
#include "cpu/pieces.h"
#include "window/geometry.h"

namespace kernelry::sample {
namespace {

// Fewer channels fill no vector.
constexpr int64_t kFewChannels = 4;
// An image with so many more elements than y is cheaper to read as it lies.
constexpr int64_t kSparse = 16;
constexpr int64_t kTaskElements = 1 << 14;

}  // namespace

Sampler::Sampler(const CpuKernelInfo& info, filter::Combine how, filter::Rounding rounding)
    : p_(Problem::from_value(info.derived["problem"]["sample"])),
      how_(how),
      rows_(filter::make_rows(info.outputs[0].dtype, rounding, info.isa)),
      staged_(!rows_->same || (!p_.image_channels_last && p_.channels >= kFewChannels &&
                               p_.image.count() / kSparse <= info.outputs[0].shape.count())),
      strides_(staged_ ? window::channels_last(p_.image) : p_.image_strides()),
      task_blocks_(std::max(ceil_div(kTaskElements, std::min(p_.points, kBlock) * p_.channels),
                            p_.items * ceil_div(p_.points, kBlock) / (8 * int64_t{info.threads}))) {}

void Sampler::execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const {
  const void* x = inputs[0].data;
  if (staged_) {
    const uint64_t bytes = bytes_of(rows_->wide, p_.image.count());
    if (bytes > SIZE_MAX / 2) fail("x is {}, too large to be widened in memory", to_string(p_.image));
    // So the tasks cannot have scratch memory.
    void* image = context.scratch(bytes);
    stage(x, image, context);
    x = image;
  }
  const int64_t blocks = ceil_div(p_.points, kBlock);
  const int64_t total = p_.items * blocks;
  for_each_range(context, total, task_blocks_, [&](int64_t first, int64_t end) {
    HostBuffer tiles(2 * kBlock * kBlock * rows_->bytes);
    filter::Terms terms;
    for (int64_t i = first; i < end; ++i) {
      const int64_t point = i % blocks * kBlock;
      const Block block{i / blocks, point, std::min(kBlock, p_.points - point)};
      terms.clear();
      list(inputs, block, terms);
      compute(terms, x, block, outputs[0].data, tiles.data());
    }
  });
}

void Sampler::stage(const void* x, void* to, CpuContext& context) const {
  const int64_t channels = p_.image[1];
  const int64_t pixels = p_.image.count() / (p_.image[0] * channels);
  const int64_t run = round_up(ceil_div(4 * kTaskElements, channels), kBlock);
  const int64_t runs = ceil_div(pixels, run);
  context.parallel_for(p_.image[0] * runs, [&](size_t task) {
    const int64_t start = static_cast<int64_t>(task) / runs * pixels * channels;
    const int64_t first = static_cast<int64_t>(task) % runs * run;
    const int64_t end = std::min(first + run, pixels);
    const auto place = [&](int64_t pixel, int64_t channel) {
      return rows_->at(to, start + pixel * channels + channel);
    };
    if (p_.image_channels_last)
      return rows_->widen(x, start + first * channels, 1, (end - first) * channels, place(first, 0));
    HostBuffer tile(kBlock * kBlock * rows_->bytes);
    for (int64_t channel = 0; channel < channels; channel += kBlock) {
      const int64_t width = std::min(kBlock, channels - channel);
      for (int64_t pixel = first; pixel < end; pixel += kBlock) {
        const int64_t count = std::min(kBlock, end - pixel);
        for (int64_t c = 0; c < width; ++c)
          rows_->widen(x, start + (channel + c) * pixels + pixel, 1, count, rows_->at(tile.data(), c * count));
        rows_->transpose(tile.data(), count, width, count, place(pixel, channel), channels);
      }
    }
  });
}

void Sampler::compute(const filter::Terms& terms, const void* x, const Block& block, void* y, void* tile) const {
  const filter::Rows& rows = *rows_;
  const filter::Spacing in_y = p_.channels_last ? filter::Spacing{p_.channels, 1} : filter::Spacing{1, p_.points};
  for (int64_t channel = 0; channel < p_.channels; channel += kBlock) {
    const int64_t width = std::min(kBlock, p_.channels - channel);
    const int64_t offset = block.item * p_.channels * p_.points + block.first * in_y.row + channel * in_y.element;
    const auto combine = [&](void* to, filter::Spacing spacing) {
      rows.combine(how_, terms, rows.at(x, channel * strides_[1]), strides_[1], width, to, spacing);
    };
    if (rows.same && (p_.channels_last || width < kFewChannels)) {
      combine(rows.at(y, offset), in_y);
      continue;
    }
    combine(tile, {width});
    if (p_.channels_last) {
      for (int64_t i = 0; i < block.count; ++i) rows.narrow(rows.at(tile, i * width), width, y, offset + i * in_y.row);
    } else if (rows.same) {
      rows.transpose(tile, width, block.count, width, rows.at(y, offset), p_.points);
    } else {
      void* turned = rows.at(tile, kBlock * kBlock);
      rows.transpose(tile, width, block.count, width, turned, kBlock);
      for (int64_t c = 0; c < width; ++c)
        rows.narrow(rows.at(turned, c * kBlock), block.count, y, offset + c * p_.points);
    }
  }
}

}  // namespace kernelry::sample
