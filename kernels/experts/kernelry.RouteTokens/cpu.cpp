// MoE's router on the CPU, a token at a time.
#include <cmath>
#include <numeric>

#include "core/arithmetic.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"

namespace kernelry::experts {
namespace {

class Router final : public CpuKernel {
 public:
  explicit Router(const CpuKernelInfo& info)
      : experts_(info.derived["experts"].as_int()),
        k_(info.attrs["k"].as_int()),
        normalizes_(info.attrs["normalize"].truthy()),
        sparse_(info.attrs["sparse_mixer"].truthy()),
        // Some 10 µs of work.
        task_tokens_(ceil_div(2048, experts_)),
        converter_(info.outputs[1].dtype, DType::float32, info.isa) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t tokens = outputs[0].shape[0];
    for_each_range(context, tokens, task_tokens_, [&](int64_t first, int64_t end) {
      auto* buffer = static_cast<float*>(context.scratch((2 * experts_ + k_) * sizeof(float)));
      auto* order = reinterpret_cast<int32_t*>(buffer + experts_);
      float* shares = buffer + 2 * experts_;
      for (int64_t token = first; token < end; ++token) {
        const float* logits = converter_.read(inputs[0].data, token * experts_, 1, experts_, buffer);
        rank(logits, order);
        if (inputs[1].data != nullptr) {
          gather_shares(converter_.read(inputs[1].data, token * experts_, 1, experts_, buffer), order, shares);
        } else {
          sparse_ ? mix_sparsely(logits, order, shares) : take_softmax(logits, order, shares);
        }
        std::copy_n(order, k_, static_cast<int32_t*>(outputs[0].data) + token * k_);
        converter_.narrow(shares, k_, outputs[1].data, token * k_);
      }
    });
  }

 private:
  // All experts, and the best k first.
  void rank(const float* logits, int32_t* order) const {
    std::iota(order, order + experts_, 0);
    std::partial_sort(order, order + k_, order + experts_, [&](int32_t a, int32_t b) {
      const bool tie = logits[a] == logits[b] || (std::isnan(logits[a]) && std::isnan(logits[b]));
      return tie ? a < b : logits[a] > logits[b] || std::isnan(logits[a]);
    });
  }

  void divide(float* shares, double sum) const {
    for (int64_t i = 0; i < k_; ++i) shares[i] = sum == 0 ? 0 : static_cast<float>(shares[i] / sum);
  }

  void gather_shares(const float* weights, const int32_t* order, float* shares) const {
    for (int64_t i = 0; i < k_; ++i) shares[i] = weights[order[i]];
    if (normalizes_) divide(shares, std::accumulate(shares, shares + k_, 0.0));
  }

  void take_softmax(const float* logits, const int32_t* order, float* shares) const {
    double sum = 0;
    for (int64_t i = 0; i < (normalizes_ ? k_ : experts_); ++i) {
      const float share = std::exp(logits[order[i]] - logits[order[0]]);
      if (i < k_) shares[i] = share;
      sum += share;
    }
    divide(shares, sum);
  }

  void mix_sparsely(const float* logits, const int32_t* order, float* shares) const {
    for (int64_t pick = 0; pick < k_; ++pick) {
      const float greatest = logits[order[pick]];
      float sum = 0;
      for (int64_t i = pick; i < experts_; ++i) {
        const float logit = logits[order[i]];
        sum += greatest - logit > 0.02F * std::max(std::fabs(logit), greatest) ? 0 : std::exp(logit - greatest);
      }
      shares[pick] = 1 / sum;
    }
  }

  int64_t experts_;
  int64_t k_;
  bool normalizes_;
  bool sparse_;
  int64_t task_tokens_;
  cpu::Converter converter_;
};

const cpu::BuiltinKernel kRouter("experts.route",
                                 [](const CpuKernelInfo& info) { return std::make_unique<Router>(info); });

}  // namespace
}  // namespace kernelry::experts
