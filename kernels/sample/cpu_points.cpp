// The pixels around single points: those of GridSample's grid, and the shifted taps of DeformConv.
#include <cmath>

#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "filter/problem.h"
#include "sample/cpu_sampler.h"
#include "window/geometry.h"

namespace kernelry::sample {
namespace {

using filter::Term;

// Without the call that std::floor is on older x86.
int64_t rounded_down(double position) {
  const auto whole = static_cast<int64_t>(position);
  return whole - (static_cast<double>(whole) > position ? 1 : 0);
}

// NaN becomes the lower bound.
double bounded(double number, double bound) { return std::min(number >= -bound ? number : -bound, bound); }

class GridSampler final : public Sampler {
 public:
  GridSampler(const CpuKernelInfo& info, int64_t taps)
      : Sampler(info, taps == 1 ? filter::Combine::max : filter::Combine::sum,
                taps == 1 ? filter::Rounding::none : filter::Rounding::toward_zero),
        grid_(type_of_places(info), DType::float64, info.isa),
        list_(taps == 1   ? &GridSampler::list_taps<1>
              : taps == 2 ? &GridSampler::list_taps<2>
                          : &GridSampler::list_taps<4>),
        doubles_(type_of_places(info) == DType::float64),
        corners_(info.attrs["align_corners"].truthy()),
        zeros_(info.attrs["padding_mode"] == "zeros"),
        reflects_(info.attrs["padding_mode"] == "reflection") {}

 private:
  void list(std::span<const View> inputs, const Block& block, filter::Terms& terms) const override {
    const auto rank = static_cast<int64_t>(problem().image.rank()) - 2;
    double grid[kBlock * kMaxRank];
    grid_.widen(inputs[1].data, (block.item * problem().points + block.first) * rank, 1, block.count * rank, grid);
    (this->*list_)(grid, block, terms);
  }

  template <int kTaps>
  void list_taps(const double* grid, const Block& block, filter::Terms& terms) const {
    const size_t rank = problem().image.rank() - 2;
    Term found[kMaxRank][kTaps];
    std::array<std::span<const Term>, kMaxRank> axes;
    for (int64_t i = 0; i < block.count; ++i) {
      for (size_t axis = rank; axis-- > 0;) {
        const size_t count = along<kTaps>(*grid++, problem().image[2 + axis], strides()[2 + axis], found[axis]);
        axes[axis] = {found[axis], count};
      }
      terms.add_product({block.item * strides()[0], 1}, {axes.data(), rank});
    }
  }

  template <int kTaps>
  size_t along(double coordinate, int64_t size, int64_t stride, Term* to) const {
    if (!(std::fabs(coordinate) <= 2)) {
      // Reflections repeat every 4, and beyond 8 no tap is inside.
      coordinate = reflects_ ? std::remainder(bounded(coordinate, 0x1p60), 4) : bounded(coordinate, 8);
    }
    const double half = static_cast<double>(size - (corners_ ? 1 : 0)) / 2;
    const double shift = corners_ ? 0 : 0.5;
    int64_t first = 0;
    double fraction = 0;
    if constexpr (kTaps == 1) {
      // In the grid's own precision, since that decides what is a tie.
      const double scaled =
          doubles_ ? (coordinate + 1) * half : (static_cast<float>(coordinate) + 1) * static_cast<float>(half);
      first = rounded_down(scaled - shift + 0.5);
      if (static_cast<double>(first) - 0.5 + shift == scaled) first -= first & 1;
    } else {
      const double position = (coordinate + 1) * half - shift;
      first = rounded_down(position);
      fraction = position - static_cast<double>(first);
    }
    size_t count = 0;
    for (int t = 0; t < kTaps; ++t) {
      const int ahead = kTaps == 4 ? t - 1 : t;
      const double distance = std::fabs(ahead - fraction);
      int64_t place = first + ahead;
      if (place < 0 || place >= size) {
        if (zeros_) continue;
        place = inside(place, size);
      }
      to[count++] = {place * stride, kTaps == 4 ? filter::cubic_weight(distance, -0.75) : 1 - distance};
    }
    return count;
  }

  int64_t inside(int64_t place, int64_t size) const {
    if (!reflects_ || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
    const int64_t repeated = corners_ ? 0 : 1;  // whether an edge's pixel is
    const int64_t period = 2 * (size - 1 + repeated);
    place = (place < 0 ? -place - repeated : place) % period;
    return place < size ? place : period - repeated - place;
  }

  cpu::Converter grid_;
  void (GridSampler::*list_)(const double*, const Block&, filter::Terms&) const;
  bool doubles_;
  bool corners_;
  bool zeros_;
  bool reflects_;
};

class DeformSampler final : public Sampler {
 public:
  explicit DeformSampler(const CpuKernelInfo& info)
      : Sampler(info, filter::Combine::sum, filter::Rounding::nearest_even),
        numbers_(type_of_places(info), DType::float64, info.isa),
        geometry_(info.derived["problem"]["geometry"]),
        taps_(geometry_.each(&window::Axis::taps)),
        pixels_(geometry_.each(&window::Axis::outputs)),
        masked_(info.inputs[2].has_value()) {}

 private:
  void list(std::span<const View> inputs, const Block& block, filter::Terms& terms) const override {
    const int64_t pixels = pixels_.count();
    for (int64_t point = block.first; point < block.first + block.count;) {
      const int64_t count = std::min(block.first + block.count - point, pixels - point % pixels);
      list_tap(inputs, {block.item, point % pixels, count}, point / pixels, terms);
      point += count;
    }
  }

  // The block counts pixels.
  void list_tap(std::span<const View> inputs, const Block& block, int64_t tap, filter::Terms& terms) const {
    const auto rank = static_cast<int64_t>(taps_.rank());
    const int64_t plane = block.item * taps_.count() + tap;
    const int64_t pixels = pixels_.count();
    double offsets[window::kMaxAxes][kBlock];
    double mask[kBlock];
    for (int64_t axis = 0; axis < rank; ++axis)
      numbers_.widen(inputs[1].data, (plane * rank + axis) * pixels + block.first, 1, block.count, offsets[axis]);
    if (masked_) numbers_.widen(inputs[2].data, plane * pixels + block.first, 1, block.count, mask);
    const int64_t channel = block.item * problem().channels;
    const int64_t start = channel / problem().image[1] * strides()[0] + channel % problem().image[1] * strides()[1];
    const Shape tap_at = position_at(taps_, tap);
    Shape at = position_at(pixels_, block.first);
    Term found[window::kMaxAxes][2];
    std::array<std::span<const Term>, window::kMaxAxes> axes;
    for (int64_t i = 0; i < block.count; ++i, step_on(at, pixels_)) {
      for (size_t axis = 0; axis < at.rank(); ++axis) {
        const window::Axis& a = geometry_.axes[axis];
        const double offset = bounded(offsets[axis][i], 0x1p52);
        const int64_t whole = rounded_down(offset);
        const double fraction = offset - static_cast<double>(whole);
        const int64_t place = at[axis] * a.stride + tap_at[axis] * a.dilation - a.pad + whole;
        size_t count = 0;
        if (place >= 0 && place < a.size) found[axis][count++] = {place * strides()[2 + axis], 1 - fraction};
        if (place >= -1 && place < a.size - 1) found[axis][count++] = {(place + 1) * strides()[2 + axis], fraction};
        axes[axis] = {found[axis], count};
      }
      terms.add_product({start, masked_ ? mask[i] : 1}, {axes.data(), at.rank()});
    }
  }

  cpu::Converter numbers_;
  window::Geometry geometry_;
  Shape taps_;
  Shape pixels_;
  bool masked_;
};

const cpu::BuiltinKernel kGrid("sample.grid", [](const CpuKernelInfo& info) {
  return std::make_unique<GridSampler>(info, info.derived["problem"]["taps"].as_int());
});
const cpu::BuiltinKernel kDeform("sample.deform",
                                 [](const CpuKernelInfo& info) { return std::make_unique<DeformSampler>(info); });

}  // namespace
}  // namespace kernelry::sample
