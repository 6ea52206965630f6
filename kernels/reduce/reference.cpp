// The reference "reduce": the sum, or with "mean" the mean, over the case's own "axes", in float64.
#include <cmath>

#include "core/text.h"
#include "harness/expectation.h"

namespace kernelry::reduce {
namespace {

harness::Expected reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  harness::Expected y{x.shape, {}, {}};
  for (const int64_t axis : call.spec["axes"].as_shape()) y.shape[axis] = 1;
  const harness::Doubles places{"", y.shape, {}};
  const double terms = static_cast<double>(x.shape.count()) / static_cast<double>(y.shape.count());
  const double scale = call.spec["mean"].truthy() ? 1 / terms : 1;
  y.values.resize(y.shape.count());
  y.tolerances.resize(y.shape.count());
  for (int64_t i = 0; i < x.shape.count(); ++i) {
    const int64_t place = places.broadcast_place(x.shape, i);
    y.values[place] += x.values[i] * scale;
    y.tolerances[place] += std::fabs(x.values[i]) * scale * call.unit_of_sum(static_cast<int64_t>(terms));
  }
  return y;
}

const harness::Reference kReference("reduce", reference);

}  // namespace
}  // namespace kernelry::reduce
