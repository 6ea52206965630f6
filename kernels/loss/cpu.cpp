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
      pick(inputs[kScores], places.data(), places.data(), count, losses.data());
      if (weighted_) pick(inputs[kWeight], targets, places.data(), count, weights.data());
      if (!normalized_) normalize(inputs, first, count, losses.data());
      for (int64_t i = 0; i < count; ++i) {
        const bool counts = places[i] != kIgnored;
        if (!weighted_) weights[i] = counts ? 1 : 0;
        losses[i] = counts ? -losses[i] * weights[i] : 0;
      }
      output_.narrow(losses.data(), count, outputs[0].data, first);
      if (outputs[1].shape.count() > 0) output_.narrow(weights.data(), count, outputs[1].data, first);
    });
  }

 private:
  // The offsets of the samples' scores.
  void locate(const int64_t* targets, int64_t first, int64_t count, int64_t* places) const {
    // Copies, since a store to `places` might change a member for all that the compiler knows.
    const auto visit = [=, this, skipped = ignored_, classes = classes_, step = step_](int64_t offset, int64_t done,
                                                                                       int64_t length) {
      for (int64_t i = done; i < done + length; ++i, ++offset) {
        const int64_t target = targets[i];
        const bool ignored = target == skipped;
        if (!ignored && static_cast<uint64_t>(target) >= static_cast<uint64_t>(classes)) [[unlikely]]
          fail("{}", fault_text(fault_, target));
        places[i] = ignored ? kIgnored : offset + target * step;
      }
    };
    for_each_run({samples_ / step_, step_}, {classes_ * step_, 1}, first, count, visit);
  }

  // The elements at `offsets`, and 0 for ignored samples. The loop is short, so that many of its cache misses overlap.
  void pick(const View& tensor, const int64_t* offsets, const int64_t* places, int64_t count, T* to) const {
    std::fill_n(to, count, 0);
    const auto each = [&](const auto& read) {
      for (int64_t i = 0; i < count; ++i) {
        if (places[i] != kIgnored) read(offsets[i], to + i);
      }
    };
    const void* data = tensor.data;
    if (scores_.same) return each([=](int64_t offset, T* value) { *value = static_cast<const T*>(data)[offset]; });
    each([&](int64_t offset, T* value) { scores_.widen(data, offset, 1, 1, value); });
  }

  // From scores to log probabilities.
  static void normalize(std::span<const View> inputs, int64_t first, int64_t count, T* scores) {
    const T* centres = static_cast<const T*>(inputs[kCentre].data) + first;
    const T* log_totals = static_cast<const T*>(inputs[kLogTotal].data) + first;
    for (int64_t i = 0; i < count; ++i) scores[i] = scores[i] - centres[i] - log_totals[i];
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
