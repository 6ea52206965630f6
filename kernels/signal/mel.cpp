// melFilters(values): MelWeightMatrix's "shape", the bins of its filters' "peaks", and the signed distances to their
// "left" and "right" feet. Also the CPU's kernel, which draws them.
#include <cmath>
#include <cstring>

#include "core/copy.h"
#include "core/text.h"
#include "cpu/kernel_registry.h"
#include "package/functions.h"

namespace kernelry::signal {
namespace {

constexpr int64_t kMaxBands = 1 << 20;
constexpr int64_t kMaxBin = 1 << 24;  // float32 counts that far

Value mel_filters(const jinja::Arguments& a) {
  const auto number = [&](std::string_view name) {
    const List& numbers = a[0][name].as_list();
    if (numbers.size() != 1) refuse("{} has {} numbers, but must have one", name, numbers.size());
    return numbers[0];
  };
  const int64_t bands = number("num_mel_bins").as_int();
  const int64_t length = number("dft_length").as_int();
  const double rate = number("sample_rate").as_real();
  const double low = number("lower_edge_hertz").as_real();
  const double high = number("upper_edge_hertz").as_real();
  if (bands < 0 || bands > kMaxBands) refuse("num_mel_bins is {}, but must be from 0 to {}", bands, kMaxBands);
  if (length < 0 || length > kMaxBin) refuse("dft_length is {}, but must be from 0 to {}", length, kMaxBin);
  if (rate <= 0) refuse("sample_rate must be positive");
  if (!std::isfinite(low + high) || low < 0 || low > high)
    refuse("the edges are {} and {} Hz, but must be finite, in order, and not negative", low, high);

  // Mels are proportional to log(1 + hertz / 700). As in ONNX's reference, the last foot falls one step short.
  const double step = (std::log1p(high / 700) - std::log1p(low / 700)) / static_cast<double>(bands + 2);
  const auto bin = [&](int64_t i) {
    const double hertz = low + (700 + low) * std::expm1(static_cast<double>(i) * step);
    return static_cast<int64_t>(std::min(static_cast<double>(length + 1) * hertz / rate, 0x1p53));
  };
  List peaks;
  List left;
  List right;
  for (int64_t i = 1; i <= bands; ++i) {
    peaks.emplace_back(bin(i));
    left.emplace_back(std::min<int64_t>(bin(i - 1) - bin(i), -1));
    right.emplace_back(std::max<int64_t>(bin(i + 1) - bin(i), 1));
  }
  return Dict{{"shape", Shape{length / 2 + 1, bands}}, {"peaks", peaks}, {"left", left}, {"right", right}};
}

class MelKernel final : public CpuKernel {
 public:
  explicit MelKernel(const CpuKernelInfo& info) {
    const Layout& output = info.outputs[0];
    const Value& filters = info.derived["filters"];
    List weights;
    for (int64_t band = 0; band < output.shape[1]; ++band) {
      const auto own = [&](std::string_view name) { return filters[name].as_list()[band].as_int(); };
      const int64_t peak = own("peaks");
      for (int64_t bin = peak + own("left") + 1; bin < std::min(peak + own("right"), output.shape[0]); ++bin) {
        const int64_t foot = own(bin < peak ? "left" : "right");
        const double weight = static_cast<double>(peak + foot - bin) / static_cast<double>(foot);
        weights.push_back(is_float(output.dtype) ? Value(weight) : Value(static_cast<int64_t>(weight)));
        places_.push_back(bin * output.shape[1] + band);
      }
    }
    weights_ = tensor_of_list({output.dtype, {std::ssize(weights)}}, weights);
  }

  void execute(std::span<const View> /*inputs*/, std::span<const MutableView> outputs,
               CpuContext& /*context*/) const override {
    const size_t size = size_of(outputs[0].dtype);
    auto* y = static_cast<char*>(outputs[0].data);
    const auto* weights = static_cast<const char*>(weights_.view().data);
    std::memset(y, 0, outputs[0].shape.count() * size);
    for (size_t i = 0; i < places_.size(); ++i) std::memcpy(y + places_[i] * size, weights + i * size, size);
  }

 private:
  Tensor weights_;  // those inside the triangles, in the output's type
  std::vector<int64_t> places_;
};

const ManifestFunction kMelFilters("melFilters", mel_filters);
const cpu::BuiltinKernel kMelKernel("mel", [](const CpuKernelInfo& info) { return std::make_unique<MelKernel>(info); });

}  // namespace
}  // namespace kernelry::signal
