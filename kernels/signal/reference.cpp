// The references "dft" and "stft": the defining sums, in float64. The first takes its axis and length from the case's
// attributes.
#include <complex>
#include <numbers>

#include "core/json.h"
#include "harness/expectation.h"

namespace kernelry::signal {
namespace {

using Complex = std::complex<double>;

Complex point_at(const harness::Doubles& x, int64_t index) {
  return x.shape.back() == 1 ? Complex(x.values[index]) : Complex(x.values[2 * index], x.values[2 * index + 1]);
}

// Appends bin k of the transform, in the parts that y has.
void add_bin(const std::vector<Complex>& points, int64_t k, bool inverse, double unit, harness::Expected& y) {
  const auto length = static_cast<double>(points.size());
  Complex sum;
  double energy = 0;
  for (int64_t n = 0; n < std::ssize(points); ++n) {
    const auto turns = static_cast<double>(n * k % std::ssize(points)) / length;
    sum += points[n] * std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * turns);
    energy += std::norm(points[n]);
  }
  const double scale = inverse ? 1 / length : 1;
  y.values.push_back(scale * sum.real());
  if (y.shape.back() == 2) y.values.push_back(scale * sum.imag());
  // An FFT's error grows with the logarithm of its length.
  y.tolerances.resize(y.values.size(), scale * unit * std::log2(2 * length) * std::sqrt(energy));
}

harness::Expected dft_reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  const size_t axis = merged(x.shape.rank() - 2, call.attrs["axis"]).as_int();
  const bool inverse = call.attrs["inverse"].truthy();
  const bool onesided = call.attrs["onesided"].truthy();
  const bool mirrored = inverse && onesided;
  const int64_t given = x.shape[axis];
  const int64_t length = merged(mirrored ? 2 * given - 2 : given, call.attrs["dft_length"]).as_int();
  harness::Expected y{x.shape, {}, {}};
  y.shape[axis] = onesided && !inverse ? length / 2 + 1 : length;
  y.shape.back() = mirrored ? 1 : 2;
  int64_t inner = 1;
  for (size_t i = axis + 1; i + 1 < x.shape.rank(); ++i) inner *= x.shape[i];
  for (int64_t i = 0; i < y.shape.count() / y.shape.back(); ++i) {
    std::vector<Complex> points(length);
    for (int64_t n = 0; n < std::min(given, length); ++n)
      points[n] = point_at(x, (i / inner / y.shape[axis] * given + n) * inner + i % inner);
    for (int64_t n = length / 2 + 1; mirrored && n < length; ++n) points[n] = std::conj(points[length - n]);
    add_bin(points, i / inner % y.shape[axis], inverse, call.unit_of_sum(0), y);
  }
  return y;
}

harness::Expected stft_reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  const auto step = static_cast<int64_t>(call.input(1).values[0]);
  const int64_t length = call.has(2) ? call.input(2).shape[0] : static_cast<int64_t>(call.input(3).values[0]);
  const int64_t frames = (x.shape[1] - length) / step + 1;
  harness::Expected y{{x.shape[0], frames, call.attrs["onesided"].truthy() ? length / 2 + 1 : length, 2}, {}, {}};
  for (int64_t i = 0; i < x.shape[0] * frames; ++i) {
    std::vector<Complex> points(length);
    for (int64_t n = 0; n < length; ++n) {
      points[n] = point_at(x, i / frames * x.shape[1] + i % frames * step + n);
      if (call.has(2)) points[n] *= call.input(2).values[n];
    }
    for (int64_t k = 0; k < y.shape[2]; ++k) add_bin(points, k, false, call.unit_of_sum(0), y);
  }
  return y;
}

const harness::Reference kDftReference("dft", dft_reference);
const harness::Reference kStftReference("stft", stft_reference);

}  // namespace
}  // namespace kernelry::signal
