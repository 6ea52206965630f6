// The reference "gemm": the definition of Gemm and MatMul as plain loops in float64, with the tolerance of a sum of
// products. It takes factors of rank 2 or more.
#include <cmath>

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "harness/expectation.h"

namespace kernelry::gemm {
namespace {

// A factor with its last two axes in the order in which they are multiplied.
harness::Doubles turned(const harness::Doubles& x, bool transposed) {
  if (x.shape.rank() < 2) fail("the reference takes matrices");
  if (!transposed) return x;
  harness::Doubles y = x;
  const int64_t rows = x.shape[x.shape.rank() - 2];
  const int64_t columns = x.shape.back();
  std::swap(y.shape[y.shape.rank() - 2], y.shape.back());
  for (int64_t i = 0; i < x.shape.count(); ++i) {
    const int64_t inside = i % (rows * columns);
    y.values[i - inside + inside % columns * rows + inside / columns] = x.values[i];
  }
  return y;
}

harness::Expected reference(const harness::ReferenceCall& call) {
  const harness::Doubles a = turned(call.input(0), call.attrs["transA"].truthy());
  const harness::Doubles b = turned(call.input(1), call.attrs["transB"].truthy());
  const double alpha = merged(1, call.attrs["alpha"]).as_real();
  const double beta = merged(1, call.attrs["beta"]).as_real();
  const int64_t m = a.shape[a.shape.rank() - 2];
  const int64_t depth = a.shape.back();
  const int64_t n = b.shape.back();
  const Shape batch = broadcast_shapes(axes_of(a.shape, 0, a.shape.rank() - 2), axes_of(b.shape, 0, b.shape.rank() - 2))
                          .value_or(Shape());
  const Shape whole_a = joined(batch, {m, depth});
  const Shape whole_b = joined(batch, {depth, n});
  harness::Expected y{joined(batch, {m, n}), {}, {}};
  for (int64_t i = 0, count = y.shape.count(); i < count; ++i) {
    double sum = 0;
    double magnitude = 0;
    const int64_t row = depth > 0 ? a.broadcast_place(whole_a, i / n * depth) : 0;
    const int64_t column = depth > 0 ? b.broadcast_place(whole_b, i / n / m * depth * n + i % n) : 0;
    for (int64_t k = 0; k < depth; ++k) {
      const double product = a.values[row + k] * b.values[column + k * n];
      sum += product;
      magnitude += std::fabs(product);
    }
    const double bias = call.has(2) && beta != 0 ? beta * call.input(2).broadcast_at(y.shape, i) : 0;
    const double residual = call.has(3) ? call.input(3).broadcast_at(y.shape, i) : 0;
    y.values.push_back(alpha * sum + bias + residual);
    y.tolerances.push_back(call.unit_of_sum(depth) *
                           (std::fabs(alpha) * magnitude + std::fabs(bias) + std::fabs(residual)));
  }
  return y;
}

const harness::Reference kReference("gemm", reference);

}  // namespace
}  // namespace kernelry::gemm
