// The references "softmax" and "norm", by their definitions in float64. A case says which axes they go over, from
// "first" up to "end"; for a norm also whether it is "centred", and the ports of its "addends", "scale" and "shift".
#include <cmath>

#include "core/strided.h"
#include "harness/expectation.h"

namespace kernelry::normalize {
namespace {

// Calls visit(the indices of a row's elements) for each row.
template <class Visit>
void for_each_row(const Shape& shape, const Value& spec, const Visit& visit) {
  const int64_t length = axes_of(shape, spec["first"].as_int(), spec["end"].as_int()).count();
  const int64_t inner = axes_of(shape, spec["end"].as_int(), shape.rank()).count();
  for (int64_t first = 0; first < shape.count(); ++first) {
    if (first / inner % length != 0) continue;
    std::vector<int64_t> row;
    for (int64_t i = 0; i < length; ++i) row.push_back(first + i * inner);
    visit(row);
  }
}

harness::Expected softmax(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  harness::Expected y{x.shape, x.values, {}};
  for_each_row(x.shape, call.spec, [&](const std::vector<int64_t>& row) {
    double largest = x.values[row[0]];
    double sum = 0;
    for (const int64_t i : row) largest = std::max(largest, x.values[i]);
    for (const int64_t i : row) sum += std::exp(x.values[i] - largest);
    for (const int64_t i : row) y.values[i] = std::exp(x.values[i] - largest) / sum;
  });
  return y;
}

harness::Expected norm(const harness::ReferenceCall& call) {
  const Shape& shape = call.input(0).shape;
  const auto at = [&](const Value& port, int64_t index) {
    return port.is_defined() && call.has(port.as_int()) ? call.input(port.as_int()).broadcast_at(shape, index) : 0;
  };
  harness::Expected y{shape, call.input(0).values, {}};
  for_each_row(shape, call.spec, [&](const std::vector<int64_t>& row) {
    const auto size = static_cast<double>(row.size());
    double mean = 0;
    double variance = 0;
    for (const int64_t i : row) {
      for (const Value& port : call.spec["addends"].items()) y.values[i] += at(port, i);
      if (call.spec["centred"].truthy()) mean += y.values[i] / size;
    }
    for (const int64_t i : row) variance += (y.values[i] - mean) * (y.values[i] - mean) / size;
    for (const int64_t i : row) {
      const double unit = (y.values[i] - mean) / std::sqrt(variance + call.attrs["epsilon"].as_real());
      y.values[i] = unit * at(call.spec["scale"], i) + at(call.spec["shift"], i);
    }
  });
  return y;
}

const std::array kReferences{harness::Reference("softmax", softmax), harness::Reference("norm", norm)};

}  // namespace
}  // namespace kernelry::normalize
