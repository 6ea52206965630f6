#include "generate/sampler.h"

#include <cmath>

#include "core/types.h"
#include "cpu/convert.h"
#include "cpu/isa.h"

namespace kernelry::generate {
namespace {

// NaN if any is. In lanes, which the compiler turns into vectors.
float largest_of(std::span<const float> values) {
  constexpr size_t kLanes = 16;
  std::array<float, kLanes> largest{};
  std::array<int32_t, kLanes> undefined{};
  largest.fill(-INFINITY);
  const auto add = [&](size_t lane, float value) {
    largest[lane] = value > largest[lane] ? value : largest[lane];
    undefined[lane] |= static_cast<int32_t>(std::isnan(value));
  };
  size_t first = 0;
  for (; first + kLanes <= values.size(); first += kLanes) {
    for (size_t lane = 0; lane < kLanes; ++lane) add(lane, values[first + lane]);
  }
  for (const float value : values.subspan(first)) add(0, value);
  return std::ranges::max(undefined) != 0 ? NAN : std::ranges::max(largest);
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
  const float largest = largest_of(values);
  if (!std::isfinite(largest)) fail("the model's logits are not finite");
  if (temperature_ > 0) return draw(values, largest);
  return std::ranges::find(values, largest) - values.begin();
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
