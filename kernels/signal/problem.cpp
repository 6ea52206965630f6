// dftProblem(shape, values, attrs, opset) and stftProblem(shapes, values, attrs): the problem, with the "outputShape".
#include "signal/problem.h"

#include "core/arithmetic.h"
#include "core/strided.h"
#include "package/functions.h"

namespace kernelry::signal {
namespace {

int64_t scalar_named(const Value& values, std::string_view name, int64_t fallback) {
  if (!values[name].is_defined()) return fallback;
  const List& numbers = values[name].as_list();
  if (numbers.size() != 1) refuse("{} has {} numbers, but must have one", name, numbers.size());
  return numbers[0].as_int();
}

void check_parts(const Shape& x, std::string_view name) {
  if (x.rank() < 2 || (x.back() != 1 && x.back() != 2))
    refuse("{} is {}, but needs a signal's axis, and a last size of 1 for reals or 2 for complex numbers", name,
           to_string(x));
}

Value with_shape(const Problem& problem, const Shape& output) {
  Dict members = to_fields(problem);
  members.emplace_back("outputShape", output);
  return members;
}

Value dft_problem(const jinja::Arguments& a) {
  const Shape x = a[0].as_shape();
  check_parts(x, "input");
  const size_t axis = normal_axis(scalar_named(a[1], "axis", a[3].as_int() < 20 ? 1 : -2), x, "input");
  if (axis + 1 == x.rank()) refuse("axis is the last one of input, which holds the parts of complex numbers");
  const bool onesided = a[2]["onesided"].truthy();
  Problem p{.real = x.back() == 1, .inverse = a[2]["inverse"].truthy()};
  p.mirrored = onesided && p.inverse;
  if (onesided && p.real == p.inverse) {
    refuse("input is {}, but a onesided {} input", to_string(x),
           p.inverse ? "inverse takes complex" : "transform takes real");
  }
  p.length = scalar_named(a[1], "dft_length", p.mirrored ? 2 * (x[axis] - 1) : x[axis]);
  if (p.length < 1 && (onesided || a[1]["dft_length"].is_defined()))
    refuse("the transform's length is {}, but must be positive", p.length);
  p.given = std::min(x[axis], p.mirrored ? p.length / 2 + 1 : p.length);
  p.kept = onesided && !p.inverse ? p.length / 2 + 1 : p.length;

  Shape y = x;
  y[axis] = p.kept;
  y.back() = p.mirrored ? 1 : 2;
  p.outer = axes_of(x, 0, axis).count();
  p.inner = axes_of(x, axis + 1, x.rank() - 1).count();
  p.x_inner = x.back();
  p.x_step = p.inner * p.x_inner;
  p.x_outer = checked_multiply(x[axis], p.x_step);
  p.y_inner = y.back();
  p.y_step = p.inner * p.y_inner;
  p.y_outer = checked_multiply(p.kept, p.y_step);
  return with_shape(p, y);
}

Value stft_problem(const jinja::Arguments& a) {
  Shape x = a[0]["signal"].as_shape();
  if (x.rank() == 2) x.push_back(1);  // as PyTorch exports it
  if (x.rank() != 3) refuse("signal is {}, but must be [batch, samples, 1 or 2]", to_string(x));
  check_parts(x, "signal");
  Problem p{.outer = x[0], .x_step = x[2], .y_step = 2, .real = x[2] == 1, .windowed = a[0]["window"].is_defined()};
  const int64_t window = p.windowed ? a[0]["window"].as_shape()[0] : x[1];
  p.given = p.length = scalar_named(a[1], "frame_length", window);
  if (p.windowed && p.length != window) refuse("frame_length is {}, but window has {} elements", p.length, window);
  if (p.length < 1 || p.length > x[1])
    refuse("a frame has {} samples, but must have from 1 to the signal's {}", p.length, x[1]);
  const int64_t step = scalar_named(a[1], "frame_step", 0);
  if (step < 1) refuse("frame_step is {}, but must be positive", step);
  p.inner = (x[1] - p.length) / step + 1;
  p.kept = a[2]["onesided"].truthy() ? p.length / 2 + 1 : p.length;
  p.x_outer = x[1] * x[2];
  p.x_inner = std::min(step, x[1]) * x[2];
  p.y_inner = 2 * p.kept;
  p.y_outer = checked_multiply(p.inner, p.y_inner);
  return with_shape(p, {p.outer, p.inner, p.kept, 2});
}

const ManifestFunction kDftProblem("dftProblem", dft_problem);
const ManifestFunction kStftProblem("stftProblem", stft_problem);

}  // namespace

std::vector<int64_t> radices_of(int64_t length) {
  std::vector<int64_t> radices;
  for (; length > 1 && length % 4 == 0; length /= 4) radices.push_back(4);
  for (int64_t radix = 2; radix <= kMaxRadix; ++radix) {
    for (; length > 1 && length % radix == 0; length /= radix) radices.push_back(radix);
  }
  if (length > 1) radices.push_back(length);
  return radices;
}

int64_t fft_length(int64_t length) {
  if (length <= kMaxRadix || radices_of(length).back() <= kMaxRadix) return length;
  const int64_t least = checked_multiply(length, 2) - 1;
  const auto multiple = [&](int64_t odd) { return checked_multiply(odd, ceil_power(ceil_div(least, odd))); };
  return std::min({multiple(1), multiple(3), multiple(5)});
}

}  // namespace kernelry::signal
