// integerConvolution(tensors, attrs): a convolution of bytes as a product, with the "outputShape" and "outputStrides".
// integerConvolutionTakes(x): whether a strided image can be read where it lies.
#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"
#include "quantize/product.h"

namespace kernelry::quantize {
namespace {

// A shader's invocation walks the taps of a depthwise convolution by itself.
constexpr int64_t kMaxDepthwiseTaps = 1024;

Shape with_channels_last(const Shape& s) { return joined(joined({s[0]}, axes_of(s, 2, s.rank())), {s[1]}); }
Shape with_channels_first(const Shape& s) { return joined({s[0], s.back()}, axes_of(s, 1, s.rank() - 1)); }

// Only the CPU takes, and leaves, images whose channels lie last though their shape has them first.
bool reorders(const jinja::Scope& scope) {
  return scope.find("device")["kind"] == "cpu" && !scope.find("attrs")["channels_last"].truthy();
}

Value integer_convolution_takes(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]);
  return reorders(*a.scope) && x.shape.rank() >= 3 &&
         Layout(x.dtype, with_channels_last(x.shape), with_channels_last(x.strides)).is_dense();
}

Access per_channel(const Value& tensor, int64_t channels, int64_t in_group, bool may_be_single) {
  if (!tensor.is_defined()) return {};
  const Shape shape = tensor["shape"].as_shape();
  if (may_be_single && shape.count() == 1) return {tensor};
  if (shape != Shape{channels}) {
    refuse("{} is {}, but must {}have one number for each of the {} output channels", tensor["key"].as_string(),
           to_string(shape), may_be_single ? "be one number, or " : "", channels);
  }
  return {tensor, {0, in_group}, 0, 1};
}

// The shape of x with its channels first, once it has been found to suit w.
Shape checked_image(const Shape& given, const Shape& w, const Value& attrs) {
  const Shape x = attrs["channels_last"].truthy() && given.rank() >= 3 ? with_channels_first(given) : given;
  window::check_weights(x, w, attrs);
  return x;
}

Value integer_convolution(const jinja::Arguments& arguments) {
  const Value& tensors = arguments[0];
  const Value& attrs = arguments[1];
  const bool declared_last = attrs["channels_last"].truthy();
  const Shape w = tensors["w"]["shape"].as_shape();
  Layout x = layout_of(tensors["x"]);
  const bool x_last = declared_last || !x.is_dense();
  x = Layout(x.dtype, checked_image(x.shape, w, attrs));
  if (x_last) x.strides = window::channels_last(x.shape);

  Product p;
  const Shape pixels = p.geometry.emplace(x, axes_of(w, 2, w.rank()), attrs).each(&window::Axis::outputs);
  const Shape shape = joined({x.shape[0], w[0]}, pixels);
  // Bytes are likely to go to another convolution, and sums to operators that keep whatever order they get.
  const bool reordered = reorders(*arguments.scope) && arguments.scope->find("anyOrder").truthy() &&
                         (x_last || tensors["y_scale"].is_defined());
  const bool y_last = declared_last || reordered;
  int64_t groups = attrs["group"].as_int();
  p.m = pixels.count();
  p.k = axes_of(w, 1, w.rank()).count();
  p.depthwise = groups > 1 && groups == w[0] && w[1] == 1 && p.k <= kMaxDepthwiseTaps;
  if (p.depthwise) groups = 1;
  p.n = w[0] / groups;
  p.batch = {shape[0], groups};
  const int64_t image = axes_of(shape, 1, shape.rank()).count();
  p.a = {tensors["x"], {x.strides[0], w[1] * x.strides[1]}, 0, x.strides[1]};
  p.b = {tensors["w"], {0, p.n * p.k}, 1, p.k};
  p.y = {arguments.scope->find("outputPorts").as_list()[0],
         {image, y_last ? p.n : p.n * p.m},
         y_last ? w[0] : 1,
         y_last ? 1 : p.m};
  p.a_zero = single_number(tensors["x_zero_point"]);
  p.a_scale = single_number(tensors["x_scale"]);
  p.b_zero = per_channel(tensors["w_zero_point"], w[0], p.n, true);
  p.b_scale = per_channel(tensors["w_scale"], w[0], p.n, true);
  p.bias = per_channel(tensors["B"], w[0], p.n, false);
  p.y_scale = single_number(tensors["y_scale"]);
  p.y_zero = single_number(tensors["y_zero_point"]);
  p.simplify();
  const Shape output = declared_last ? with_channels_last(shape) : shape;
  return merged(p.to_value(), Dict{{"outputShape", output},
                                   {"outputStrides", reordered ? window::channels_last(shape) : dense_strides(output)},
                                   {"channelsLast", x_last}});
}

const std::array kConvolutionFunctions{ManifestFunction("integerConvolution", integer_convolution),
                                       ManifestFunction("integerConvolutionTakes", integer_convolution_takes)};

}  // namespace
}  // namespace kernelry::quantize
