// The reference "reduce": the case's "kind" of reduction over its own "axes", in float64.
#include <cmath>

#include "core/text.h"
#include "harness/expectation.h"

namespace kernelry::reduce {
namespace {

// The result and its tolerance, given that of a sum for each unit of its magnitudes.
std::pair<double, double> reduced(const std::vector<double>& terms, const Value& spec, double unit) {
  const Value& kind = spec["kind"];
  if (kind == "max") return {std::ranges::max(terms), 0};
  if (kind == "min") return {std::ranges::min(terms), 0};
  const double p = spec["p"].is_defined() ? spec["p"].as_real() : 0;
  double total = kind == "product" ? 1 : 0;
  double size = 0;
  for (const double x : terms) {
    const double term = kind == "log sum exp" ? std::exp(x) : (p > 0 ? std::pow(std::fabs(x), p) : x);
    total = kind == "product" ? total * term : total + term;
    size += std::fabs(term);
  }
  const auto count = static_cast<double>(terms.size());
  if (kind == "product") return {total, std::fabs(total) * unit};
  if (kind == "mean") return {total / count, size / count * unit};
  if (kind == "norm") return {std::pow(total, 1 / p), std::pow(total, 1 / p) * unit};
  if (kind == "sum") return {total, size * unit};
  return {std::log(total), (size / total + std::fabs(std::log(total))) * unit};
}

harness::Expected reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  harness::Expected y{x.shape, {}, {}};
  for (const int64_t axis : call.spec["axes"].as_shape()) y.shape[axis] = 1;
  const harness::Doubles places{"", y.shape, {}};
  std::vector<std::vector<double>> rows(y.shape.count());
  for (int64_t i = 0; i < x.shape.count(); ++i) rows[places.broadcast_place(x.shape, i)].push_back(x.values[i]);
  for (const std::vector<double>& terms : rows) {
    const auto [value, tolerance] = reduced(terms, call.spec, call.unit_of_sum(std::ssize(terms)));
    y.values.push_back(value);
    y.tolerances.push_back(tolerance);
  }
  return y;
}

// The reference "extreme": the place of the largest element, after multiplying by the case's "sign".
harness::Expected extreme_reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  const int64_t axis = (call.attrs["axis"].as_int() + std::ssize(x.shape)) % std::ssize(x.shape);
  const int64_t step = dense_strides(x.shape)[axis];
  harness::Expected y{x.shape, {}, {}};
  y.shape[axis] = 1;
  for (int64_t i = 0; i < y.shape.count(); ++i) {
    std::vector<double> row;
    for (int64_t j = 0; j < x.shape[axis]; ++j)
      row.push_back(x.values[(i / step * x.shape[axis] + j) * step + i % step] * call.spec["sign"].as_real());
    const bool last = call.attrs["select_last_index"].truthy();
    if (last) std::ranges::reverse(row);
    const int64_t place = std::ranges::max_element(row) - row.begin();
    y.values.push_back(static_cast<double>(last ? x.shape[axis] - 1 - place : place));
  }
  return y;
}

const harness::Reference kReference("reduce", reference);
const harness::Reference kExtremeReference("extreme", extreme_reference);

}  // namespace
}  // namespace kernelry::reduce
