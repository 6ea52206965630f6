// The reference "nbits": MatMulNBits as plain loops in float64. Zero points are packed, unless it has "typed": true.
#include <algorithm>
#include <cmath>

#include "harness/expectation.h"

namespace kernelry::gemm {
namespace {

// The number at that index of a row of bytes.
double unpacked_number(const double* bytes, int64_t index, int64_t bits) {
  return (static_cast<int>(bytes[index * bits / 8]) >> (index * bits % 8)) % (1 << bits);
}

std::vector<double> dequantized_column(const harness::ReferenceCall& call, int64_t column) {
  const int64_t bits = call.attrs["bits"].as_int();
  const int64_t block_size = call.attrs["block_size"].as_int();
  const harness::Doubles& b = call.input(1);
  const int64_t blocks = b.shape[1];
  std::vector<double> weights(call.attrs["K"].as_int());
  for (int64_t k = 0; k < std::ssize(weights); ++k) {
    const int64_t block = k / block_size;
    double zero = 1 << (bits - 1);
    if (call.has(3)) {
      const std::vector<double>& zeros = call.input(3).values;
      const double* own = &zeros[column * (std::ssize(zeros) / b.shape[0])];
      zero = call.spec["typed"].truthy() ? own[block] : unpacked_number(own, block, bits);
    }
    const double number = unpacked_number(&b.values[column * blocks * b.shape[2]], k, bits);
    weights[k] = (number - zero) * call.input(2).values[column * blocks + block];
  }
  return weights;
}

// How far each activation may move. With accuracy_level 4 that is half of a step, of which 127 reach the largest in
// its block, and a thousandth more for the roundings in finding that step.
std::vector<double> activation_slack(const harness::ReferenceCall& call) {
  const harness::Doubles& a = call.input(0);
  std::vector<double> slack(a.values.size());
  if (call.attrs["accuracy_level"] != 4) return slack;
  const int64_t depth = a.shape.back();
  for (int64_t first = 0, end = 0; first < std::ssize(slack); first = end) {
    end = first + std::min(call.attrs["block_size"].as_int(), depth - first % depth);
    double largest = 0;
    for (int64_t i = first; i < end; ++i) largest = std::max(largest, std::fabs(a.values[i]));
    std::fill(slack.begin() + first, slack.begin() + end, 1.001 * largest / 254);
  }
  return slack;
}

harness::Expected nbits_reference(const harness::ReferenceCall& call) {
  const harness::Doubles& a = call.input(0);
  const int64_t depth = a.shape.back();
  const int64_t n = call.attrs["N"].as_int();
  const std::vector<double> slack = activation_slack(call);
  harness::Expected y{a.shape, {}, {}};
  y.shape.back() = n;
  y.values.resize(y.shape.count());
  y.tolerances.resize(y.shape.count());
  for (int64_t column = 0; column < n; ++column) {
    const std::vector<double> weights = dequantized_column(call, column);
    for (int64_t row = 0; row < std::ssize(y.values) / n; ++row) {
      double sum = call.has(5) ? call.input(5).values[column] : 0;
      double magnitude = std::fabs(sum);
      double moved = 0;
      for (int64_t k = 0; k < depth; ++k) {
        const double product = a.values[row * depth + k] * weights[k];
        sum += product;
        magnitude += std::fabs(product);
        moved += slack[row * depth + k] * std::fabs(weights[k]);
      }
      y.values[row * n + column] = sum;
      y.tolerances[row * n + column] = call.unit_of_sum(depth) * magnitude + moved;
    }
  }
  return y;
}

const harness::Reference kNBitsReference("nbits", nbits_reference);

}  // namespace
}  // namespace kernelry::gemm
