// The reference "recurrent": ONNX's equations in float64, with the default activations and layout. With "projected" the
// inputs are those of kernelry.Recurrence.
#include <cmath>

#include "harness/expectation.h"

namespace kernelry::recurrent {
namespace {

using Vector = std::vector<double>;

// One direction of a call.
class PlainLayer {
 public:
  PlainLayer(const harness::ReferenceCall& call, int64_t direction)
      : call_(&call), shift_(call.spec["projected"].truthy() ? 1 : 0), direction_(direction) {}

  const harness::Doubles& r() const { return call_->input(2 - shift_); }

  // By the ports of LSTM.
  double at(size_t port, int64_t index, double absent = 0) const {
    return call_->has(port - shift_) ? call_->input(port - shift_).values[index] : absent;
  }

  void step(int64_t token, Vector& h, Vector& c) const {
    const auto sigmoid = [](double x) { return 1 / (1 + std::exp(-x)); };
    const int64_t hidden = std::ssize(h);
    const int64_t gates = r().shape[1] / hidden;
    const Vector before = h;
    const auto sum = [&](int64_t gate, int64_t j) { return given(token, gate, j) + recalled(before, gate, j); };
    Vector reset = before;
    for (int64_t j = 0; gates == 3 && j < hidden; ++j) reset[j] *= sigmoid(sum(1, j));
    for (int64_t j = 0; j < hidden; ++j) {
      const auto opened = [&](int64_t gate) {
        return sigmoid(sum(gate, j) + at(7, (direction_ * 3 + gate) * hidden + j) * c[j]);
      };
      if (gates == 1) {
        h[j] = std::tanh(sum(0, j));
      } else if (gates == 3) {
        const bool late = call_->attrs["linear_before_reset"].truthy();
        const double kept = late ? sigmoid(sum(1, j)) * recalled(before, 2, j) : recalled(reset, 2, j);
        h[j] = std::lerp(std::tanh(given(token, 2, j) + kept), before[j], sigmoid(sum(0, j)));
      } else {
        c[j] = opened(2) * c[j] + opened(0) * std::tanh(sum(3, j));
        h[j] = opened(1) * std::tanh(c[j]);
      }
    }
  }

 private:
  double given(int64_t token, int64_t gate, int64_t unit) const {
    const harness::Doubles& x = call_->input(0);
    const int64_t row = direction_ * r().shape[1] + gate * r().shape[2] + unit;
    const int64_t width = x.shape[2];
    double sum = at(3, row + direction_ * r().shape[1]);
    if (shift_ == 1) return sum + x.values[token * width + row];
    for (int64_t k = 0; k < width; ++k) sum += x.values[token * width + k] * at(1, row * width + k);
    return sum;
  }

  double recalled(const Vector& h, int64_t gate, int64_t unit) const {
    const int64_t row = direction_ * r().shape[1] + gate * r().shape[2] + unit;
    double sum = at(3, row + (direction_ + 1) * r().shape[1]);
    for (size_t k = 0; k < h.size(); ++k) sum += h[k] * r().values[row * h.size() + k];
    return sum;
  }

  const harness::ReferenceCall* call_;
  size_t shift_;
  int64_t direction_;
};

harness::Expected reference(const harness::ReferenceCall& call) {
  const Shape& x = call.input(0).shape;
  const Shape r = PlainLayer(call, 0).r().shape;
  const int64_t output = call.spec["output"].as_int();
  harness::Expected y{output == 0 ? Shape{x[0], r[0], x[1], r[2]} : Shape{r[0], x[1], r[2]}, {}, {}};
  y.values.resize(y.shape.count());
  for (int64_t i = 0; i < r[0] * x[1]; ++i) {
    const PlainLayer layer(call, i / x[1]);
    const bool backward = i >= x[1] || call.attrs["direction"] == "reverse";
    const auto steps = static_cast<int64_t>(layer.at(4, i % x[1], static_cast<double>(x[0])));
    Vector h;
    Vector c;
    for (int64_t j = 0; j < r[2]; ++j) {
      h.push_back(layer.at(5, i * r[2] + j));
      c.push_back(layer.at(6, i * r[2] + j));
    }
    for (int64_t step = 0; step < steps; ++step) {
      const int64_t time = backward ? steps - 1 - step : step;
      layer.step(time * x[1] + i % x[1], h, c);
      std::ranges::copy(output == 2 ? c : h, y.values.begin() + ((output == 0 ? time * r[0] * x[1] : 0) + i) * r[2]);
    }
  }
  return y;
}

const harness::Reference kReference("recurrent", reference);

}  // namespace
}  // namespace kernelry::recurrent
