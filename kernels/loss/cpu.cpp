// kernelry.SampleLoss on the CPU: each sample reads the one score that its target names.
#include "core/arithmetic.h"
#include "core/fault.h"
#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"

namespace kernelry::loss {
namespace {

constexpr int64_t kRun = 1024;
constexpr int64_t kIgnored = -1;

enum Input : uint8_t { kScores, kTarget, kWeight, kCentre, kLogTotal };

template <class T>
class SampleLossKernel final : public CpuKernel {
 public:
  explicit SampleLossKernel(const CpuKernelInfo& info)
      : scores_(info.inputs[kScores].value_or(Layout()).dtype, dtype_of<T>, info.isa),
        targets_(info.inputs[kTarget].value_or(Layout()).dtype, DType::int64, info.isa),
        output_(info.outputs[0].dtype, dtype_of<T>, info.isa),
        weighted_(info.inputs[kWeight].has_value()),
        normalized_(!info.inputs[kCentre].has_value()),
        samples_(info.outputs[0].shape.count()),
        classes_(info.derived["classes"].as_int()),
        step_(info.derived["step"].as_int()),
        fault_(info.derived["complaint"].as_string()) {
    if (info.attrs["ignore_index"].is_number()) ignored_ = info.attrs["ignore_index"].as_int();
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    for_each_piece(context, samples_, kRun, [&](int64_t first, int64_t count) {
      std::array<int64_t, kRun> buffer;
      const int64_t* targets = targets_.read(inputs[kTarget].data, first, 1, count, buffer.data());
      std::array<int64_t, kRun> places;
      locate(targets, first, count, places.data());
      std::array<T, kRun> losses;
      std::array<T, kRun> weights;
      // This loop is kept short, so that many of its cache misses overlap.
      for (int64_t i = 0; i < count; ++i) losses[i] = places[i] == kIgnored ? 0 : element(inputs[kScores], places[i]);
      for (int64_t i = 0; i < count; ++i) {
        weights[i] = 0;
        if (places[i] == kIgnored) continue;
        weights[i] = weighted_ ? element(inputs[kWeight], targets[i]) : 1;
        losses[i] = -log_probability(inputs, first + i, losses[i]) * weights[i];
      }
      output_.narrow(losses.data(), count, outputs[0].data, first);
      if (outputs[1].shape.count() > 0) output_.narrow(weights.data(), count, outputs[1].data, first);
    });
  }

 private:
  // The offsets of the samples' scores.
  void locate(const int64_t* targets, int64_t first, int64_t count, int64_t* places) const {
    const auto visit = [&](int64_t offset, int64_t done, int64_t length) {
      for (int64_t i = done; i < done + length; ++i) {
        const bool ignored = targets[i] == ignored_;
        if (!ignored && (targets[i] < 0 || targets[i] >= classes_)) fail("{}", fault_text(fault_, targets[i]));
        places[i] = ignored ? kIgnored : offset + i - done + targets[i] * step_;
      }
    };
    for_each_run({samples_ / step_, step_}, {classes_ * step_, 1}, first, count, visit);
  }

  T element(const View& tensor, int64_t offset) const {
    if (scores_.same) return static_cast<const T*>(tensor.data)[offset];
    T buffer = 0;
    return *scores_.read(tensor.data, offset, 1, 1, &buffer);
  }

  T log_probability(std::span<const View> inputs, int64_t sample, T score) const {
    const auto statistic = [&](Input port) { return static_cast<const T*>(inputs[port].data)[sample]; };
    return normalized_ ? score : score - statistic(kCentre) - statistic(kLogTotal);
  }

  cpu::Converter scores_;
  cpu::Converter targets_;
  cpu::Converter output_;
  bool weighted_;
  bool normalized_;  // whether the scores are log probabilities already
  int64_t samples_;
  int64_t classes_;
  int64_t step_;  // between classes
  std::string fault_;
  std::optional<int64_t> ignored_;
};

const cpu::BuiltinKernel kSampleLoss("sample_loss", cpu::make_for_real<SampleLossKernel>);

}  // namespace
}  // namespace kernelry::loss
