// The reference "attention": the definition in float64, with all the scores of a query at once.
#include <cmath>

#include "harness/expectation.h"

namespace kernelry::attention {
namespace {

harness::Expected reference(const harness::ReferenceCall& call) {
  const harness::Doubles& q = call.input(0);
  const harness::Doubles& k = call.input(1);
  const harness::Doubles& v = call.input(2);
  // q has the whole batch.
  const auto with_last = [&](int64_t rows, int64_t columns) {
    Shape shape = q.shape;
    shape[shape.rank() - 2] = rows;
    shape.back() = columns;
    return shape;
  };
  const int64_t queries = q.shape[q.shape.rank() - 2];
  const int64_t depth = q.shape.back();
  const int64_t keys = k.shape.back();
  const int64_t columns = v.shape.back();
  harness::Expected y{with_last(queries, columns), {}, {}};
  for (int64_t row = 0; row * depth < q.shape.count(); ++row) {
    const double* head_keys = &k.values[k.broadcast_place(with_last(depth, keys), row / queries * depth * keys)];
    const double* head_values = &v.values[v.broadcast_place(with_last(keys, columns), row / queries * keys * columns)];
    std::vector<double> scores(keys);
    for (int64_t key = 0; key < keys; ++key) {
      for (int64_t i = 0; i < depth; ++i) scores[key] += q.values[row * depth + i] * head_keys[i * keys + key];
      scores[key] *= call.attrs["scale"].as_real();
      if (call.has(3)) scores[key] += call.input(3).broadcast_at(with_last(queries, keys), row * keys + key);
    }
    const double largest = std::ranges::max(scores);
    double total = 0;
    for (double& score : scores) total += score = std::exp(score - largest);
    for (int64_t column = 0; column < columns; ++column) {
      double sum = 0;
      for (int64_t key = 0; key < keys; ++key) sum += scores[key] / total * head_values[key * columns + column];
      y.values.push_back(std::isnan(total) && call.attrs["zero_undefined"].truthy() ? 0 : sum);
    }
  }
  return y;
}

const harness::Reference kReference("attention", reference);

}  // namespace
}  // namespace kernelry::attention
