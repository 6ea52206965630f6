// convProblem(tensors, attrs, [activation]): a convolution as a product of patches and weights, with the "outputShape"
// and the "outputStrides"; if each channel goes by itself, also as the window family's problem, under "window".
// convTakes(weights): whether the weights can be read where they lie.
#include <utility>

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "gemm/problem.h"
#include "package/bind.h"
#include "package/functions.h"
#include "window/problem.h"

namespace kernelry::gemm {
namespace {

// The one stride that walks these axes in order, if there is one.
std::optional<int64_t> single_stride(Shape shape, Strides strides) {
  if (shape.count() <= 1) return 0;
  merge_axes(shape, {&strides, 1});
  return shape.rank() == 1 ? std::optional(strides[0]) : std::nullopt;
}

// Of the weights along k.
std::optional<int64_t> k_stride(const Layout& w, bool channels_inner) {
  const auto ordered = [&](const Shape& all) {
    return channels_inner ? joined(axes_of(all, 2, all.rank()), {all[1]}) : axes_of(all, 1, all.rank());
  };
  return single_stride(ordered(w.shape), ordered(w.strides));
}

Value conv_takes(const jinja::Arguments& arguments) {
  const Layout w = layout_of(arguments[0]);
  return w.shape.rank() < 3 || k_stride(w, true) || k_stride(w, false);
}

class Convolution {
 public:
  Convolution(const Value& tensors, const Value& attrs, const Value& activation, bool any_order)
      : x_(layout_of(tensors["x"])),
        w_(layout_of(tensors["w"])),
        groups_(attrs["group"].as_int()),
        geometry_(x_, checked_taps(attrs), attrs),
        shape_(joined({x_.shape[0], w_.shape[0]}, geometry_.each(&window::Axis::outputs))),
        y_(any_order ? window::channels_last(shape_) : dense_strides(shape_)),
        activation_(activation_from(activation)) {
    if (tensors["bias"].is_defined()) {
      const Layout bias = layout_of(tensors["bias"]);
      if (bias.shape != Shape{shape_[1]})
        refuse("bias is {}, but w has {} output channels", to_string(bias.shape), shape_[1]);
      bias_ = joined({0, bias.strides[0]}, Shape::filled(shape_.rank() - 2, 0));
    }
    if (const Value addend = merged(tensors["Z"], tensors["residual"]); addend.is_defined()) {
      const Layout residual = layout_of(addend);
      if (broadcast_shapes(residual.shape, shape_) == shape_)
        residual_ = broadcast_strides(residual.shape, residual.strides, shape_);
      if (!residual_ || !pixel_stride(*residual_, false)) {
        refuse("{} is {}, but must broadcast to {} with evenly spaced pixels", addend["key"].as_string(),
               to_string(residual.shape), to_string(shape_));
      }
    }
  }

  Value to_value() const {
    Dict more{{"outputShape", shape_}, {"outputStrides", y_}};
    if (groups_ == shape_[1] && w_.shape[1] == 1) {
      Strides weights = w_.strides;
      weights[1] = std::exchange(weights[0], 0);
      more.emplace_back(
          "window",
          window::Problem{geometry_, shape_, x_.strides, y_, weights, bias_, residual_, activation_}.to_value());
    }
    return merged(product().to_value(), more);
  }

 private:
  Shape checked_taps(const Value& attrs) const {
    window::check_weights(x_.shape, w_.shape, attrs);
    return axes_of(w_.shape, 2, w_.shape.rank());
  }

  // From one output pixel to the next, also from image to image if `images`.
  std::optional<int64_t> pixel_stride(const Strides& strides, bool images) const {
    Shape pixels = shape_;
    pixels[1] = 1;
    if (!images) pixels[0] = 1;
    return single_stride(pixels, strides);
  }

  // Where each window is one pixel of x, a is a plain matrix if those are evenly spaced.
  std::optional<int64_t> plain_rows(bool images) const {
    Strides strides = x_.strides;
    for (size_t i = 0; i < geometry_.axes.size(); ++i) {
      const window::Axis& axis = geometry_.axes[i];
      if (axis.taps != 1 || axis.pad != 0 || (axis.outputs - 1) * axis.stride >= axis.size) return std::nullopt;
      strides[2 + i] *= axis.stride;
    }
    return pixel_stride(strides, images);
  }

  Problem product() const {
    const Strides none = Strides::filled(shape_.rank(), 0);
    const Strides c = bias_.value_or(none);
    const Strides r = residual_.value_or(none);
    const bool images = pixel_stride(y_, true) && pixel_stride(r, true) &&
                        plain_rows(true).has_value() == plain_rows(false).has_value();
    const bool channels_inner = k_stride(w_, true).has_value();
    Problem p;
    p.dtype = x_.dtype;
    p.m = axes_of(shape_, 2, shape_.rank()).count() * (images ? shape_[0] : 1);
    p.n = shape_[1] / groups_;
    p.k = axes_of(w_.shape, 1, w_.shape.rank()).count();
    p.a = {0, 0, 0};
    if (const std::optional<int64_t> rows = plain_rows(images)) {
      p.a = {*rows, 0, x_.strides[1]};
    } else if (p.k > 0) {
      p.patches = {geometry_, x_.strides[0], w_.shape[1], x_.strides[1], channels_inner};
    }
    p.b = {0, p.n > 1 ? w_.strides[0] : 0, k_stride(w_, channels_inner).value_or(0)};
    p.c = {0, c[1], 0};
    p.r = {pixel_stride(r, images).value_or(0), r[1], 0};
    p.y = {pixel_stride(y_, images).value_or(0), p.n > 1 ? y_[1] : 1, 0};
    p.has_c = bias_.has_value();
    p.has_r = residual_.has_value();
    p.activation = activation_;
    p.add_batch({images ? 1 : shape_[0], groups_}, std::array<Strides, 5>{{{x_.strides[0], w_.shape[1] * x_.strides[1]},
                                                                           {0, p.n * w_.strides[0]},
                                                                           {0, p.n * c[1]},
                                                                           {r[0], p.n * r[1]},
                                                                           {y_[0], p.n * y_[1]}}});
    return p;
  }

  Layout x_;
  Layout w_;
  int64_t groups_;
  window::Geometry geometry_;
  Shape shape_;
  Strides y_;
  std::optional<map::Formula> activation_;
  std::optional<Strides> bias_;
  std::optional<Strides> residual_;
};

Value conv_problem(const jinja::Arguments& a) {
  return Convolution(a[0], a[1], a.get(2, "activation", a[1]["activation"]), a.scope->find("anyOrder").truthy())
      .to_value();
}

const std::array kFunctions{ManifestFunction("convProblem", conv_problem), ManifestFunction("convTakes", conv_takes)};

}  // namespace
}  // namespace kernelry::gemm
