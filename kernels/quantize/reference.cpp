// The references of the quantize family. Integers are exact in float64, and so is a quotient that is rounded to
// float32.
#include <cmath>

#include "core/strided.h"
#include "harness/expectation.h"

namespace kernelry::quantize {
namespace {

using harness::Doubles;

// The scale or zero point of x's element `index`.
double parameter_of(const harness::ReferenceCall& call, size_t port, int64_t index) {
  if (!call.has(port)) return 0;
  const Doubles& given = call.input(port);
  if (given.values.size() == 1) return given.values[0];
  const Shape& x = call.input(0).shape;
  const int64_t axis = (call.attrs["axis"].as_int() + std::ssize(x)) % std::ssize(x);
  const int64_t block = call.attrs["block_size"].as_int();
  int64_t place = 0;
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    const int64_t coordinate = index / dense_strides(x)[i] % x[i];
    if (block == 0 && i == axis) return given.values[coordinate];
    if (block > 0) place = place * given.shape[i] + (i == axis ? coordinate / block : coordinate);
  }
  return given.values[place];
}

// With the case's "levels", the lowest and the highest, it quantizes in float32. Else it dequantizes.
harness::Expected linear_reference(const harness::ReferenceCall& call) {
  harness::Expected y{call.input(0).shape, {}, {}};
  for (const double x : call.input(0).values) {
    const double scale = parameter_of(call, 1, std::ssize(y.values));
    const double zero = parameter_of(call, 2, std::ssize(y.values));
    const List& levels = call.spec["levels"].items();
    const double level = std::nearbyint(static_cast<float>(x / scale)) + zero;
    y.values.push_back(levels.empty() ? (x - zero) * scale
                                      : std::clamp(level, levels[0].as_real(), levels[1].as_real()));
  }
  return y;
}

// The first of the inputs with these keys that is given, or else that one number.
Doubles input_named(const harness::ReferenceCall& call, std::initializer_list<std::string_view> keys, double absent) {
  for (const std::optional<Doubles>& input : call.inputs) {
    if (input && std::ranges::find(keys, input->key) != keys.end()) return *input;
  }
  return {"", {}, {absent}};
}

// With the case's "levels", the lowest and the highest, the results are quantized.
harness::Expected requantized(const harness::ReferenceCall& call, harness::Expected y) {
  const List& levels = call.spec["levels"].items();
  if (levels.empty()) return y;
  const double scale = input_named(call, {"y_scale"}, 1).values[0];
  const double zero = input_named(call, {"y_zero_point"}, 0).values[0];
  for (double& value : y.values)
    value = std::clamp(std::nearbyint(value / scale) + zero, levels[0].as_real(), levels[1].as_real());
  return y;
}

// A vector of scales or zero points lies along `axis`.
Doubles dequantized(Doubles x, Doubles scale, Doubles zero, size_t axis) {
  for (Doubles* given : {&scale, &zero}) {
    if (given->shape.rank() == 1) given->shape = joined(given->shape, Shape::filled(x.shape.rank() - axis - 1, 1));
  }
  for (int64_t i = 0; i < x.shape.count(); ++i)
    x.values[i] = (x.values[i] - zero.broadcast_at(x.shape, i)) * scale.broadcast_at(x.shape, i);
  return x;
}

// For matrices of one rank.
harness::Expected product_reference(const harness::ReferenceCall& call) {
  const size_t rank = call.input(0).shape.rank();
  const Doubles a =
      dequantized(call.input(0), input_named(call, {"a_scale"}, 1), input_named(call, {"a_zero_point"}, 0), rank - 2);
  const Doubles b = dequantized(input_named(call, {"B", "b"}, 0), input_named(call, {"b_scale"}, 1),
                                input_named(call, {"b_zero_point"}, 0), rank - 1);
  const Doubles bias = input_named(call, {"bias"}, 0);
  Shape wide_a = a.shape;
  for (size_t axis = 0; axis + 2 < rank; ++axis) wide_a[axis] = std::max(a.shape[axis], b.shape[axis]);
  const int64_t m = a.shape[rank - 2];
  const int64_t depth = a.shape.back();
  const int64_t n = b.shape.back();
  Shape wide_b = wide_a;
  wide_b[rank - 2] = depth;
  wide_b.back() = n;
  harness::Expected y{wide_a, {}, {}};
  y.shape.back() = n;
  for (int64_t i = 0; i < y.shape.count(); ++i) {
    double sum = bias.broadcast_at(y.shape, i);
    for (int64_t k = 0; k < depth; ++k)
      sum += a.broadcast_at(wide_a, i / n * depth + k) * b.broadcast_at(wide_b, (i / n / m * depth + k) * n + i % n);
    y.values.push_back(sum);
  }
  return requantized(call, y);
}

// For explicit pads.
harness::Expected convolution_reference(const harness::ReferenceCall& call) {
  const Doubles x_scale = input_named(call, {"x_scale"}, 1);
  const Doubles w_scale = input_named(call, {"w_scale"}, 1);
  const Doubles x = dequantized(call.input(0), x_scale, input_named(call, {"x_zero_point"}, 0), 0);
  const Doubles w = dequantized(input_named(call, {"w"}, 0), w_scale, input_named(call, {"w_zero_point"}, 0), 0);
  const Doubles bias = input_named(call, {"B"}, 0);
  const size_t axes = x.shape.rank() - 2;
  const size_t channels = call.attrs["channels_last"].truthy() ? axes + 1 : 1;
  const size_t first = channels == 1 ? 2 : 1;
  const auto attr = [&](const char* name, size_t i, int64_t absent) {
    return call.attrs[name].truthy() ? call.attrs[name].as_list()[i].as_int() : absent;
  };
  harness::Expected y{x.shape, {}, {}};
  y.shape[channels] = w.shape[0];
  for (size_t i = 0; i < axes; ++i) {
    const int64_t padded = x.shape[first + i] + attr("pads", i, 0) + attr("pads", axes + i, 0);
    y.shape[first + i] = (padded - (w.shape[2 + i] - 1) * attr("dilations", i, 1) - 1) / attr("strides", i, 1) + 1;
  }
  const Shape filter = axes_of(w.shape, 1, w.shape.rank());
  const Strides steps = dense_strides(x.shape);
  for (int64_t place = 0; place < y.shape.count(); ++place) {
    const Shape at = position_at(y.shape, place);
    const int64_t channel = at[channels];
    const int64_t group = channel / (w.shape[0] / call.attrs["group"].as_int());
    double sum =
        bias.broadcast_at({w.shape[0]}, channel) * x_scale.values[0] * w_scale.broadcast_at({w.shape[0]}, channel);
    for (int64_t k = 0; k < filter.count(); ++k) {
      const Shape tap = position_at(filter, k);
      Shape source = at;
      source[channels] = group * filter[0] + tap[0];
      bool inside = true;
      for (size_t i = 0; i < axes; ++i) {
        int64_t& position = source[first + i];
        position = position * attr("strides", i, 1) + tap[1 + i] * attr("dilations", i, 1) - attr("pads", i, 0);
        inside = inside && position >= 0 && position < x.shape[first + i];
      }
      if (inside) sum += x.values[offset_of(source, steps)] * w.values[channel * filter.count() + k];
    }
    y.values.push_back(sum);
  }
  return requantized(call, y);
}

harness::Expected rows_reference(const harness::ReferenceCall& call) {
  const Doubles& data = call.input(0);
  const int64_t levels = int64_t{1} << call.attrs["bits"].as_int();
  const int64_t in_byte = 8 / call.attrs["bits"].as_int();
  const auto field = [&](const Doubles& bytes, int64_t row, int64_t i) {
    const double byte = bytes.values[row * bytes.shape.back() + i / in_byte];
    return std::fmod(std::floor(byte / std::pow(levels, i % in_byte)), levels);
  };
  harness::Expected y{call.input(1).shape, {}, {}};
  for (size_t axis = 1; axis < data.shape.rank(); ++axis) y.shape.push_back(data.shape[axis]);
  y.shape.back() *= in_byte;
  const int64_t rows = data.shape.count() / data.shape[0] / data.shape.back();
  for (const double index : call.input(1).values) {
    const int64_t first = (static_cast<int64_t>(index) + data.shape[0]) % data.shape[0] * rows;
    for (int64_t row = first; row < first + rows; ++row) {
      for (int64_t i = 0; i < y.shape.back(); ++i) {
        const int64_t block = i / call.attrs["block_size"].as_int();
        const double zero = call.has(3) ? field(call.input(3), row, block) : static_cast<double>(levels) / 2;
        y.values.push_back((field(data, row, i) - zero) *
                           call.input(2).values[row * call.input(2).shape.back() + block]);
      }
    }
  }
  return y;
}

const std::array kReferences{harness::Reference("linear levels", linear_reference),
                             harness::Reference("integer product", product_reference),
                             harness::Reference("integer convolution", convolution_reference),
                             harness::Reference("quantized rows", rows_reference)};

}  // namespace
}  // namespace kernelry::quantize
