// Picks the next token from a language model's logits.
#pragma once

#include <random>
#include <vector>

#include "kernelry/view.h"

namespace kernelry::generate {

class Sampler {
 public:
  // A temperature of 0 takes the likeliest token. A `top_k` of 0 and a `top_p` of 1 leave all tokens in.
  Sampler(double temperature, int64_t top_k, double top_p, uint64_t seed);

  // From one dense row on the host. Throws if no logit is finite, or one is NaN.
  int64_t pick(const View& logits);

 private:
  struct Choice {
    float weight;
    int32_t token;
  };

  int64_t draw(std::span<const float> logits, float largest);

  double temperature_;
  int64_t top_k_;
  double top_p_;
  std::mt19937_64 random_;
  std::vector<float> widened_;
  std::vector<Choice> choices_;
};

}  // namespace kernelry::generate
