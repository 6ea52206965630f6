// The pixels of the bins of regions, for RoiAlign and MaxRoiPool. A bin's are the product of a list for each axis.
#include <cmath>

#include "core/fault.h"
#include "core/json.h"
#include "core/text.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "sample/cpu_sampler.h"

namespace kernelry::sample {
namespace {

using filter::Combine;
using filter::Term;

class RegionSampler final : public Sampler {
 public:
  RegionSampler(const CpuKernelInfo& info, Combine how)
      : Sampler(info, how, filter::Rounding::nearest_even),
        kind_(how),
        rois_(type_of_places(info), DType::float64, info.isa),
        doubles_(type_of_places(info) == DType::float64),
        bins_(info.derived["problem"]["bins"].as_shape()),
        half_pixel_(info.derived["problem"]["halfPixel"].truthy()),
        scale_(static_cast<float>(info.attrs["spatial_scale"].as_real())),
        ratio_(merged(0, info.attrs["sampling_ratio"]).as_int()),
        fault_(info.derived["problem"]["fault"].as_string()) {}

 private:
  struct Region {
    int64_t image;
    std::array<double, 2> start;  // along the height and the width
    std::array<double, 2> end;
  };

  // To the precision of the coordinates, where that decides a count.
  double rounded(double number) const { return doubles_ ? number : static_cast<float>(number); }

  Region region_at(std::span<const View> inputs, int64_t item) const {
    const bool aligns = kind_ != Combine::max;
    const int64_t count = aligns ? 4 : 5;
    std::array<double, 5> numbers{};
    rois_.widen(inputs[1].data, item * count, 1, count, &numbers[5 - count]);
    if (aligns) numbers[0] = static_cast<double>(static_cast<const int64_t*>(inputs[2].data)[item]);
    bool valid = numbers[0] >= 0 && numbers[0] < static_cast<double>(problem().image[0]);
    for (double& number : std::span(numbers).subspan(1)) {
      number = rounded(number * scale_);
      valid = valid && std::fabs(number) <= kFarthest;
    }
    if (!valid) fail("{}", fault_text(fault_, item));
    return {static_cast<int64_t>(numbers[0]), {numbers[2], numbers[1]}, {numbers[4], numbers[3]}};
  }

  void list(std::span<const View> inputs, const Block& block, filter::Terms& terms) const override {
    const Region region = region_at(inputs, block.item);
    // The bins along each axis, from that of the block's first point on.
    const std::array firsts{block.first / bins_[1], block.first % bins_[1]};
    const std::array counts{(firsts[1] + block.count - 1) / bins_[1] + 1, std::min(block.count, bins_[1])};
    std::array<filter::Terms, 2> along;
    std::vector<Term> found;
    for (size_t axis = 0; axis < 2; ++axis) {
      for (int64_t i = 0; i < counts[axis]; ++i) {
        found.clear();
        const auto add = kind_ == Combine::max ? &RegionSampler::add_covered : &RegionSampler::add_sampled;
        (this->*add)(region, axis, (firsts[axis] + i) % bins_[axis], found);
        std::ranges::copy(found, along[axis].add(found.size()));
      }
    }
    for (int64_t i = 0; i < block.count; ++i) {
      const std::array axes{along[0].of((firsts[1] + i) / bins_[1]), along[1].of(i % bins_[1])};
      terms.add_product({region.image * strides()[0], 1}, axes);
    }
  }

  // MaxRoiPool: the whole pixels that a bin touches. Its edges are float32, as they were when models were trained.
  void add_covered(const Region& region, size_t axis, int64_t bin, std::vector<Term>& found) const {
    const int64_t start = std::llround(region.start[axis]);
    const int64_t length = std::max<int64_t>(std::llround(region.end[axis]) - start + 1, 1);
    const float step = static_cast<float>(length) / static_cast<float>(bins_[axis]);
    const int64_t first = start + static_cast<int64_t>(static_cast<float>(bin) * step);
    const int64_t end = start + static_cast<int64_t>(std::ceil(static_cast<float>(bin + 1) * step));
    for (int64_t place = std::max<int64_t>(first, 0); place < std::min(end, problem().image[2 + axis]); ++place)
      found.push_back({place * strides()[2 + axis], 1});
  }

  // RoiAlign: the two neighbours of evenly spaced samples.
  void add_sampled(const Region& region, size_t axis, int64_t bin, std::vector<Term>& found) const {
    const int64_t size = problem().image[2 + axis];
    const double start = region.start[axis] - (half_pixel_ ? 0.5 : 0);
    const double length = std::max(region.end[axis] - region.start[axis], half_pixel_ ? -HUGE_VAL : 1);
    const auto bins = static_cast<double>(bins_[axis]);
    const int64_t samples = ratio_ > 0 ? ratio_ : static_cast<int64_t>(std::ceil(rounded(length) / bins));
    const double step = length / (bins * static_cast<double>(samples));
    const double share = kind_ == Combine::sum ? 1 / static_cast<double>(samples) : 1;
    bool outside = false;
    for (int64_t i = 0; i < samples; ++i) {
      const double position = start + (static_cast<double>(bin * samples + i) + 0.5) * step;
      if (position < -1 || position > static_cast<double>(size)) {
        outside = true;
        continue;
      }
      const double clamped = std::clamp(position, 0.0, static_cast<double>(size - 1));
      const auto place = static_cast<int64_t>(clamped);
      const double fraction = clamped - static_cast<double>(place);
      add_term({place * strides()[2 + axis], (1 - fraction) * share}, found);
      add_term({std::min(place + 1, size - 1) * strides()[2 + axis], fraction * share}, found);
    }
    if (outside && kind_ == Combine::scaled_max) found.push_back({0, 0});
  }

  // A sum reads each pixel once, though neighbouring samples share it.
  void add_term(const Term& term, std::vector<Term>& found) const {
    for (size_t back = 1; kind_ == Combine::sum && back <= std::min<size_t>(found.size(), 2); ++back) {
      Term& earlier = found[found.size() - back];
      if (earlier.offset != term.offset) continue;
      earlier.weight += term.weight;
      return;
    }
    found.push_back(term);
  }

  Combine kind_;  // max is MaxRoiPool's
  cpu::Converter rois_;
  bool doubles_;
  Shape bins_;
  bool half_pixel_;
  double scale_;
  int64_t ratio_;
  std::string fault_;
};

const cpu::BuiltinKernel kRegions("sample.regions", [](const CpuKernelInfo& info) {
  const Value& mode = info.attrs["mode"];
  return std::make_unique<RegionSampler>(info, !mode.is_defined() ? Combine::max
                                               : mode == "avg"    ? Combine::sum
                                                                  : Combine::scaled_max);
});

}  // namespace
}  // namespace kernelry::sample
