// The reference "scan": the case's "op" along its own "axis", one element after the other in float64.
#include <cmath>

#include "harness/expectation.h"

namespace kernelry::scan {
namespace {

harness::Expected scan_reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  const int64_t axis = call.spec["axis"].as_int();
  const int64_t length = x.shape[axis];
  const int64_t inner = dense_strides(x.shape)[axis];
  const bool product = call.spec["op"] == "product";
  const bool logarithms = call.spec["op"] == "log sum exp";
  harness::Expected y{x.shape, x.values, x.values};
  for (int64_t line = 0; line < x.shape.count() / length; ++line) {
    double total = product ? 1 : 0;
    double size = 0;
    for (int64_t step = 0; step < length; ++step) {
      const int64_t index = call.attrs["reverse"].truthy() ? length - 1 - step : step;
      const int64_t place = (line / inner * length + index) * inner + line % inner;
      const double before = total;
      const double term = logarithms ? std::exp(x.values[place]) : x.values[place];
      total = product ? total * term : total + term;
      const double value = logarithms ? std::log(total) : (call.attrs["exclusive"].truthy() ? before : total);
      size = product || logarithms ? std::fabs(value) + (logarithms ? 1 : 0) : size + std::fabs(term);
      y.values[place] = value;
      y.tolerances[place] = size * call.unit_of_sum(step + 1);
    }
  }
  return y;
}

const harness::Reference kReference("scan", scan_reference);

}  // namespace
}  // namespace kernelry::scan
