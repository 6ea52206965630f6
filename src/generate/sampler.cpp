#include "generate/sampler.h"

#include <cmath>

#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/isa.h"

namespace kernelry::generate {
namespace {

// The first of the largest, or a NaN. The branch is seldom taken, so this is quick where no compiler makes vectors.
size_t place_of_largest(std::span<const float> values) {
  size_t place = 0;
  float largest = -INFINITY;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] <= largest) [[likely]]
      continue;
    if (std::isnan(values[i])) return i;
    largest = values[i];
    place = i;
  }
  return place;
}

}  // namespace

Sampler::Sampler(double temperature, int64_t top_k, double top_p, uint64_t seed)
    : temperature_(temperature), top_k_(top_k), top_p_(top_p), random_(seed) {
  if (!(temperature >= 0) || std::isinf(temperature)) fail("the temperature is {}, but must be 0 or more", temperature);
  if (top_k < 0) fail("top-k is {}, but must be 0 or more", top_k);
  if (!(top_p > 0 && top_p <= 1)) fail("top-p is {}, but must be above 0 and at most 1", top_p);
}

int64_t Sampler::pick(const View& logits) {
  static const int64_t kIsa = cpu::target_named("");
  const int64_t count = logits.shape.count();
  widened_.resize(count);
  const cpu::Converter converter(logits.dtype, DType::float32, kIsa);
  const std::span values(converter.read(logits.data, 0, 1, count, widened_.data()), count);
  const size_t best = place_of_largest(values);
  if (values.empty() || !std::isfinite(values[best])) fail("the model's logits are not finite");
  return temperature_ > 0 ? draw(values, values[best]) : static_cast<int64_t>(best);
}

int64_t Sampler::draw(std::span<const float> logits, float largest) {
  // Ties go to the lower token, so that the order is the same with every standard library.
  const auto likelier = [](const Choice& a, const Choice& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.token < b.token;
  };
  choices_.clear();
  for (const float logit : logits) choices_.push_back({logit, static_cast<int32_t>(choices_.size())});
  if (top_k_ > 0 && top_k_ < std::ssize(choices_)) {
    std::ranges::partial_sort(choices_, choices_.begin() + top_k_, likelier);
    choices_.resize(top_k_);
  }
  double total = 0;
  for (Choice& choice : choices_)
    total += choice.weight = std::exp(static_cast<float>((choice.weight - largest) / temperature_));
  if (top_p_ < 1) {
    // Those below this together weigh less than what top-p cuts off, and need no sorting.
    const double least = (1 - top_p_) * total / static_cast<double>(choices_.size());
    std::erase_if(choices_, [&](const Choice& choice) { return choice.weight < least; });
    std::ranges::sort(choices_, likelier);
    const double wanted = top_p_ * std::exchange(total, 0);
    size_t kept = 0;
    while (kept < choices_.size() && total < wanted) total += choices_[kept++].weight;
    choices_.resize(kept);
  }
  double left = total * static_cast<double>(random_() >> 11) * 0x1p-53;
  for (const Choice& choice : choices_) {
    left -= choice.weight;
    if (left < 0) return choice.token;
  }
  return std::ranges::min(choices_, likelier).token;  // rounding has left something over
}

}  // namespace kernelry::generate
