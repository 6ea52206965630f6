// The references "softmax" and "norm", by their definitions in float64. A case gives the "axes", and perhaps the ports
// of "addends" and, by port, other "shapes" to take the inputs in. A softmax may be a "log" or a "hard" one. A norm may
// be "centred" or a "p"-norm, and has the ports of its "scale", "shift" and "gate", and of the output that is the
// "sum". Its "epsilon" is added under the root, or "last".
#include <cmath>

#include "core/json.h"
#include "harness/expectation.h"

namespace kernelry::normalize {
namespace {

class Operands {
 public:
  explicit Operands(const harness::ReferenceCall& call) : inputs_(call.inputs), spec_(call.spec) {
    const List& shapes = spec_["shapes"].items();
    for (size_t port = 0; port < shapes.size(); ++port) {
      if (std::optional<harness::Doubles>& input = inputs_.at(port)) input->shape = shapes[port].as_shape();
    }
    shape_ = merged(call.input(0).shape, shapes.empty() ? Value() : shapes[0]).as_shape();
  }

  double at(const Value& port, int64_t index, double absent) const {
    if (!port.is_defined()) return absent;
    const std::optional<harness::Doubles>& input = inputs_.at(port.as_int());
    return input ? input->broadcast_at(shape_, index) : absent;
  }

  std::vector<double> sums() const {
    std::vector<double> values;
    for (int64_t i = 0; i < shape_.count(); ++i) {
      values.push_back(at(0, i, 0));
      for (const Value& port : spec_["addends"].items()) values.back() += at(port, i, 0);
    }
    return values;
  }

  // The indices of each row's elements.
  std::vector<std::vector<int64_t>> rows() const {
    harness::Doubles places{"", shape_, {}};
    for (const int64_t axis : spec_["axes"].as_shape()) places.shape[axis] = 1;
    std::vector<std::vector<int64_t>> all(places.shape.count());
    for (int64_t i = 0; i < shape_.count(); ++i) all[places.broadcast_place(shape_, i)].push_back(i);
    return all;
  }

 private:
  std::vector<std::optional<harness::Doubles>> inputs_;
  Value spec_;
  Shape shape_;
};

harness::Expected softmax(const harness::ReferenceCall& call) {
  const Operands operands(call);
  const bool log = call.spec["log"].truthy();
  const bool hard = call.spec["hard"].truthy();
  std::vector<double> y = operands.sums();
  for (const std::vector<int64_t>& row : operands.rows()) {
    const int64_t first = std::ranges::max(row, {}, [&](int64_t i) { return y[i]; });
    const double largest = y[first];
    double sum = 0;
    for (const int64_t i : row) sum += std::exp(y[i] - largest);
    for (const int64_t i : row) {
      y[i] = log ? y[i] - largest - std::log(sum) : std::exp(y[i] - largest) / sum;
      if (hard) y[i] = i == first ? 1 : 0;
    }
  }
  return {call.input(0).shape, y, {}};
}

// The mean of a row, and what its distances from that are divided by.
std::pair<double, double> statistics_of(const std::vector<double>& s, const std::vector<int64_t>& row,
                                        const harness::ReferenceCall& call) {
  const auto size = static_cast<double>(row.size());
  const double p = merged(2, call.spec["p"]).as_real();
  double mean = 0;
  double total = 0;
  for (const int64_t i : row) mean += s[i];
  mean = call.spec["centred"].truthy() ? mean / size : 0;
  for (const int64_t i : row) total += std::pow(std::fabs(s[i] - mean), p);
  if (call.spec["p"].is_defined()) return {0, std::pow(total, 1 / p)};
  const double epsilon = call.attrs["epsilon"].as_real();
  return {mean, call.spec["epsilon"] == "last" ? std::sqrt(total / size) + epsilon : std::sqrt(total / size + epsilon)};
}

harness::Expected norm(const harness::ReferenceCall& call) {
  const Operands operands(call);
  const Value& spec = call.spec;
  std::vector<double> y = operands.sums();
  if (spec["output"] == spec["sum"]) return {call.input(0).shape, y, {}};
  for (const std::vector<int64_t>& row : operands.rows()) {
    const auto [mean, divisor] = statistics_of(y, row, call);
    for (const int64_t i : row) {
      y[i] = (y[i] - mean) / divisor * operands.at(spec["scale"], i, 1) + operands.at(spec["shift"], i, 0);
      if (!spec["gate"].is_defined()) continue;
      const double gate = operands.at(spec["gate"], i, 0);
      y[i] *= (call.attrs["activation"] == "sigmoid" ? 1 : gate) / (1 + std::exp(-gate));
    }
  }
  return {call.input(0).shape, y, {}};
}

const std::array kReferences{harness::Reference("softmax", softmax), harness::Reference("norm", norm)};

}  // namespace
}  // namespace kernelry::normalize
