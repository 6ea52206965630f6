// The reference "gemm": ONNX's definition as three plain loops in float64, with the tolerance of a sum of products.
#include <cmath>

#include "core/text.h"
#include "harness/expectation.h"

namespace kernelry::gemm {
namespace {

double at(const harness::Doubles& matrix, bool transposed, int64_t row, int64_t column) {
  return matrix.values[transposed ? column * matrix.shape[1] + row : row * matrix.shape[1] + column];
}

double broadcast_at(const harness::Doubles& c, int64_t row, int64_t column) {
  const int64_t columns = c.shape.rank() > 0 ? c.shape.back() : 1;
  const int64_t rows = c.shape.rank() > 1 ? c.shape[0] : 1;
  return c.values[row % rows * columns + column % columns];
}

harness::Expected reference(const harness::ReferenceCall& call) {
  const auto& a = call.inputs.at(0);
  const auto& b = call.inputs.at(1);
  const auto& c = call.inputs.at(2);
  if (!a || !b || a->shape.rank() != 2 || b->shape.rank() != 2) fail("the reference takes two matrices");
  const bool trans_a = call.attrs["transA"].truthy();
  const bool trans_b = call.attrs["transB"].truthy();
  const double alpha = call.attrs["alpha"].as_real();
  const int64_t depth = a->shape[trans_a ? 0 : 1];
  const double unit = (std::sqrt(depth) + 4) * (call.dtype == DType::float64 ? 0x1p-52 : 0x1p-23);
  harness::Expected y{{a->shape[trans_a ? 1 : 0], b->shape[trans_b ? 0 : 1]}, {}, {}};
  for (int64_t i = 0; i < y.shape[0]; ++i) {
    for (int64_t j = 0; j < y.shape[1]; ++j) {
      double sum = 0;
      double magnitude = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double product = at(*a, trans_a, i, k) * at(*b, trans_b, k, j);
        sum += product;
        magnitude += std::fabs(product);
      }
      const double bias = c ? call.attrs["beta"].as_real() * broadcast_at(*c, i, j) : 0;
      y.values.push_back(alpha * sum + bias);
      y.tolerances.push_back(unit * (std::fabs(alpha) * magnitude + std::fabs(bias)));
    }
  }
  return y;
}

const harness::Reference kReference("gemm", reference);

}  // namespace
}  // namespace kernelry::gemm
