// The reference "causal_conv": the defining sum in float64, over three axes in either order.
#include <cmath>

#include "harness/expectation.h"

namespace kernelry::causal_conv {
namespace {

harness::Expected reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  const bool last = call.attrs["channels_last"].truthy();
  const int64_t channels = call.input(1).shape[0];
  const int64_t taps = call.input(1).shape[2];
  const int64_t dilation = call.attrs["dilation"].as_int();
  const int64_t history = (taps - 1) * dilation;
  const int64_t length = x.shape[last ? 1 : 2];
  const bool state = call.spec["output"] == 1;
  const int64_t count = state ? history : length;
  harness::Expected y{x.shape, {}, {}};
  y.shape[last ? 1 : 2] = count;
  for (int64_t i = 0; i < y.shape.count(); ++i) {
    const int64_t channel = (last ? i : i / count) % channels;
    const int64_t position = (last ? i / channels : i) % count;
    const auto at = [&](const harness::Doubles& tensor, int64_t size, int64_t index) {
      const int64_t within = last ? index * channels + channel : channel * size + index;
      return tensor.values[i / count / channels * channels * size + within];
    };
    const auto sample = [&](int64_t index) {
      if (index >= history) return at(x, length, index - history);
      return call.has(3) ? at(call.input(3), history, index) : 0;
    };
    double sum = call.has(2) ? call.input(2).values[channel] : 0;
    for (int64_t tap = 0; !state && tap < taps; ++tap)
      sum += call.input(1).values[channel * taps + tap] * sample(position + tap * dilation);
    if (call.attrs["activation"] != "none") sum /= 1 + std::exp(-sum);
    y.values.push_back(state ? sample(length + position) : sum);
  }
  return y;
}

const harness::Reference kReference("causal_conv", reference);

}  // namespace
}  // namespace kernelry::causal_conv
