// The reference "window": Conv, or without weights MaxPool, by the definition in float64. A case gives the output's
// "shape", and the "pads" at the start of each spatial axis.
#include <cmath>

#include "core/json.h"
#include "core/strided.h"
#include "harness/expectation.h"

namespace kernelry::window {
namespace {

// The index in x of a tap, which is (output channel, channel in the group, taps...); -1 in the padding.
int64_t index_of(const harness::ReferenceCall& call, const Shape& output, const Shape& tap, int64_t channel) {
  const Shape& shape = call.input(0).shape;
  const auto number = [](const Value& list, size_t axis, int64_t otherwise) {
    return list.truthy() ? list.as_shape()[axis] : otherwise;
  };
  int64_t index = output[0] * shape[1] + channel;
  for (size_t axis = 0; axis + 2 < shape.rank(); ++axis) {
    const int64_t position = output[axis + 2] * number(call.attrs["strides"], axis, 1) +
                             tap[axis + 2] * number(call.attrs["dilations"], axis, 1) -
                             number(call.spec["pads"], axis, 0);
    if (position < 0 || position >= shape[axis + 2]) return -1;
    index = index * shape[axis + 2] + position;
  }
  return index;
}

harness::Expected reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  harness::Expected y{call.spec["shape"].as_shape(), {}, {}};
  Shape taps = call.has(1) ? call.input(1).shape : joined({1, 1}, call.attrs["kernel_shape"].as_shape());
  taps[0] = 1;
  const int64_t group_outputs = call.has(1) ? y.shape[1] / call.attrs["group"].as_int() : 1;
  for (int64_t i = 0, terms = taps.count(); i < y.shape.count(); ++i) {
    const Shape at = position_at(y.shape, i);
    const double bias = call.has(2) ? call.input(2).values[at[1]] : 0;
    const double residual = call.has(3) ? call.input(3).broadcast_at(y.shape, i) : 0;
    double result = call.has(1) ? bias + residual : -HUGE_VAL;
    double magnitude = std::fabs(bias) + std::fabs(residual);
    for (int64_t j = 0; j < terms; ++j) {
      const Shape tap = position_at(taps, j);
      const int64_t index = index_of(call, at, tap, at[1] / group_outputs * taps[1] + tap[1]);
      if (index < 0) continue;
      const double product = call.has(1) ? x.values[index] * call.input(1).values[at[1] * terms + j] : 0;
      result = call.has(1) ? result + product : std::max(result, x.values[index]);
      magnitude += std::fabs(product);
    }
    y.values.push_back(result);
    y.tolerances.push_back(call.unit_of_sum(terms) * magnitude);
  }
  return y;
}

const harness::Reference kReference("window", reference);

}  // namespace
}  // namespace kernelry::window
