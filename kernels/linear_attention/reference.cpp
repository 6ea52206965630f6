// The reference "linear_attention": the recurrence in float64, for a call that has a past state and no fused
// activations. With "transposed" the inputs are those of GatedDeltaNet, in four axes.
#include <cmath>

#include "harness/expectation.h"

namespace kernelry::linear_attention {
namespace {

// The `size` numbers that the head of that rank among `heads` has for a token, in a tensor that may have fewer heads.
const double* head_of(const harness::Doubles& x, int64_t token, int64_t head, int64_t heads, int64_t size) {
  const int64_t own = x.shape.count() / x.shape[0] / x.shape[1] / size;
  return &x.values[(token * own + head * own / heads) * size];
}

harness::Expected reference(const harness::ReferenceCall& call) {
  const bool transposed = call.spec["transposed"].truthy();
  const harness::Doubles& query = call.input(0);
  const harness::Doubles& past = call.input(transposed ? 6 : 3);
  const int64_t length = query.shape[1];
  const int64_t tokens = query.shape[0] * length;
  const int64_t heads = past.shape[1];
  const int64_t depth = past.shape[transposed ? 3 : 2];
  const int64_t width = past.shape[transposed ? 2 : 3];
  const int64_t outputs = std::max(heads, query.shape.count() / tokens / depth);
  const int64_t decays = call.has(4) ? call.input(4).shape.count() / tokens / heads : 0;
  harness::Expected state{past.shape, past.values, {}};
  harness::Expected y{transposed ? call.input(2).shape : Shape{query.shape[0], length, outputs * width}, {}, {}};
  y.values.resize(y.shape.count());
  for (int64_t item = 0; item < tokens * heads * width; ++item) {
    const int64_t token = item / width / heads;
    const int64_t head = item / width % heads;
    const int64_t j = item % width;
    const auto s = [&](int64_t i) -> double& {
      return state
          .values[(token / length * heads + head) * depth * width + (transposed ? j * depth + i : i * width + j)];
    };
    const double* key = head_of(call.input(1), token, head, heads, depth);
    double delta = call.input(2).values[item];
    for (int64_t i = 0; i < depth; ++i) {
      if (decays > 0) s(i) *= std::exp(head_of(call.input(4), token, head, heads, decays)[i % decays]);
      if (call.has(5)) delta -= s(i) * key[i];
    }
    if (call.has(5)) delta *= *head_of(call.input(5), token, head, heads, 1);
    for (int64_t i = 0; i < depth; ++i) {
      s(i) += key[i] * delta;
      for (int64_t o = head * outputs / heads; o < (head + 1) * outputs / heads; ++o)
        y.values[(token * outputs + o) * width + j] +=
            s(i) * head_of(query, token, o, outputs, depth)[i] / std::sqrt(depth);
    }
  }
  return call.spec["output"] == 0 ? y : state;
}

const harness::Reference kReference("linear_attention", reference);

}  // namespace
}  // namespace kernelry::linear_attention
