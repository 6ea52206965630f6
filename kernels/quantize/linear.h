// The problem of QuantizeLinear and DequantizeLinear: which scale and zero point serve each element of a dense tensor.
#pragma once

#include "kernelry/value.h"

namespace kernelry::quantize {

// The element [o, a, i] has the scale at o · steps[0] + a / block · steps[1] + i · steps[2].
struct Linear {
  Shape shape;
  Strides steps;
  int64_t block = 1;

  // From the result of the manifest function linearProblem(x, scale, zeroPoint, attrs).
  static Linear from_value(const Value& value);

  // Visits `count` elements from `first` as runs: visit(the first one's scale, the step to the next one's, the elements
  // visited before, the run's length).
  template <class Visit>
  void for_each_run(int64_t first, int64_t count, const Visit& visit) const {
    for (int64_t done = 0; done < count;) {
      const int64_t i = (first + done) % shape[2];
      const int64_t a = (first + done) / shape[2] % shape[1];
      const int64_t o = (first + done) / shape[2] / shape[1];
      const int64_t along = block == 1 ? shape[1] - a : std::min(shape[1] - a, block - a % block);
      const int64_t length = std::min(count - done, shape[2] > 1 ? shape[2] - i : along);
      const int64_t step_along = block == 1 ? steps[1] : 0;
      visit(o * steps[0] + a / block * steps[1] + i * steps[2], shape[2] > 1 ? steps[2] : step_along, done, length);
      done += length;
    }
  }
};

}  // namespace kernelry::quantize
