// resizeProblem(x, values, attrs): Resize. upsampleProblem(x, scales, mode): Upsample, and the Resize of opset 10.
#include <cmath>

#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "filter/problem.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::filter {
namespace {

// What is asked of one axis.
struct Target {
  int64_t outputs;
  double scale = 1;
  double start = 0;
  double end = 1;
};

int64_t output_size(double size) {
  if (!(size < 0x1p62)) refuse("an axis of y would have {} elements", size);
  return static_cast<int64_t>(size);
}

class Resizing {
 public:
  Resizing(const Layout& x, const Value& values, const Value& attrs)
      : x_(x), attrs_(attrs), transformation_(attrs["coordinate_transformation_mode"].as_string()) {
    for (const int64_t size : x.shape) {
      axes_.push_back(std::ssize(targets_));
      targets_.push_back({size});
    }
    if (attrs["axes"].truthy()) axes_ = distinct_axes(attrs["axes"].as_shape(), x.shape, "x");
    // Before opset 13 an input is left out by being empty.
    if (values["scales"].truthy() == values["sizes"].truthy() && axes_.rank() > 0)
      refuse("one of scales and sizes must be given, and not both");
    if (values["sizes"].truthy()) {
      take_sizes(checked(values, "sizes", 1));
    } else {
      take_scales(checked(values, "scales", 1));
    }
    if (crops() && values["roi"].truthy()) take_region(checked(values, "roi", 2));
  }

  Problem problem() const {
    Problem p{attrs_["mode"].as_string(),
              {},
              1,
              !attrs_["exclude_outside"].truthy(),
              merged(0.0, attrs_["cubic_coeff_a"]).as_real(),
              crops() ? fill() : 0};
    if (x_.dtype == DType::boolean && p.kind != "nearest") refuse("x is bool, which needs the mode nearest");
    for (size_t i = 0; i < targets_.size(); ++i) p.axes.push_back(axis_at(i, p.kind));
    return p;
  }

 private:
  bool crops() const { return transformation_ == "tf_crop_and_resize"; }

  const List& checked(const Value& values, std::string_view name, size_t each) const {
    const List& numbers = values[name].items();
    if (numbers.size() != each * axes_.rank()) {
      refuse("{} is {}, but must have {} number(s) for each of {} axes", name, to_json(numbers), each, axes_.rank());
    }
    return numbers;
  }

  void take_scales(const List& scales) {
    for (size_t i = 0; i < scales.size(); ++i) {
      const auto scale = static_cast<float>(scales[i].as_real());
      if (!(scale > 0) || std::isinf(scale)) refuse("scales is {}, but each must be above 0", to_json(scales));
      Target& target = targets_[axes_[i]];
      // Rounded to float32, like the scale: 10 · 0.7 is then 7.
      const double exact = static_cast<double>(target.outputs) * scale;
      target = {output_size(exact < 0x1p24 ? static_cast<float>(exact) : exact), scale};
    }
  }

  void take_sizes(const List& sizes) {
    const std::string& policy = attrs_["keep_aspect_ratio_policy"].as_string();
    double common = policy == "not_larger" ? HUGE_VAL : 0;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const int64_t size = sizes[i].as_int();
      if (size < 0) refuse("sizes is {}, but none may be negative", to_json(sizes));
      const int64_t old = x_.shape[axes_[i]];
      const double scale = old > 0 ? static_cast<double>(size) / static_cast<double>(old) : 1;
      targets_[axes_[i]] = {size, scale};
      common = policy == "not_larger" ? std::min(common, scale) : std::max(common, scale);
    }
    if (policy == "stretch") return;
    for (const int64_t axis : axes_) targets_[axis] = {output_size(common * x_.shape[axis] + 0.5 + kTie), common};
  }

  void take_region(const List& roi) {
    for (size_t i = 0; i < axes_.rank(); ++i) {
      Target& target = targets_[axes_[i]];
      target.start = roi[i].as_real();
      target.end = roi[axes_.rank() + i].as_real();
      if (!(std::fabs(target.start) + std::fabs(target.end) < 0x1p128))
        refuse("roi is {}, but must be finite", to_json(roi));
    }
  }

  double fill() const {
    const double value = static_cast<float>(attrs_["extrapolation_value"].as_real());
    if (is_float(x_.dtype)) return value;
    if (x_.dtype == DType::boolean) return value != 0 ? 1 : 0;
    if (!(std::fabs(value) < 0x1p63)) refuse("extrapolation_value is {}, which is no {}", value, name_of(x_.dtype));
    const double range = std::ldexp(1, 8 * static_cast<int>(size_of(x_.dtype)));
    const double least = is_unsigned(x_.dtype) ? 0 : -range / 2;
    return std::clamp(std::nearbyint(value), least, least + range - 1);
  }

  // The origin and the step.
  std::pair<double, double> placement(double size, const Target& t) const {
    const auto outputs = static_cast<double>(t.outputs);
    const double step = 1 / t.scale;
    if (crops() || transformation_ == "align_corners") {
      if (t.outputs == 1) return {crops() ? (t.start + t.end) / 2 * (size - 1) : 0, 0};
      return {t.start * (size - 1), (t.end - t.start) * (size - 1) / (outputs - 1)};
    }
    if (transformation_ == "asymmetric" || (transformation_ == "pytorch_half_pixel" && t.outputs == 1))
      return {0, step};
    if (transformation_ == "tf_half_pixel_for_nn") return {step / 2, step};
    const double shift = transformation_ == "half_pixel_symmetric" ? (size - outputs * step) / 2 : 0;
    return {shift + step / 2 - 0.5, step};
  }

  // What makes rounding down round as the mode does. Opset 10 has none.
  double nearest_bias(double scale) const {
    const std::string mode = merged(scale < 1 ? "ceil" : "floor", attrs_["nearest_mode"]).as_string();
    if (mode.starts_with("round")) return mode == "round_prefer_floor" ? 0.5 - kTie : 0.5 + kTie;
    return mode == "floor" ? kTie : 1 - kTie;
  }

  static void find_inside(Axis& axis) {
    const double last = static_cast<double>(axis.size - 1) + kTie;
    if (axis.step == 0) {
      if (axis.origin < -kTie || axis.origin > last) axis.end_inside = 0;
      return;
    }
    const auto [low, high] = std::minmax({(-kTie - axis.origin) / axis.step, (last - axis.origin) / axis.step});
    axis.first_inside = static_cast<int64_t>(std::clamp<double>(std::ceil(low), 0, axis.outputs));
    axis.end_inside = static_cast<int64_t>(std::clamp<double>(std::floor(high) + 1, 0, axis.outputs));
  }

  Axis axis_at(size_t i, const std::string& kind) const {
    const Target& t = targets_[i];
    Axis axis{x_.shape[i], t.outputs, x_.strides[i]};
    if (t.outputs == axis.size && t.scale == 1 && t.start == 0 && t.end == 1) return axis;
    axis.taps = 1;
    if (t.outputs == 0 || axis.size == 0 || std::max(t.outputs, axis.size) > kLongestAxis) return axis;
    std::tie(axis.origin, axis.step) = placement(static_cast<double>(axis.size), t);
    axis.end_inside = t.outputs;
    if (crops()) find_inside(axis);
    if (kind == "nearest") {
      axis.origin += nearest_bias(t.scale);
    } else {
      axis.squeeze = attrs_["antialias"].truthy() ? std::min(t.scale, 1.0) : 1;
      axis.taps = 2 * static_cast<int64_t>(std::ceil((kind == "cubic" ? 2 : 1) / axis.squeeze - kTie));
    }
    return axis;
  }

  Layout x_;
  Value attrs_;
  std::string transformation_;
  Shape axes_;
  std::vector<Target> targets_;
};

Value resized(const jinja::Arguments& a, const Value& values, const Value& attrs) {
  const Layout x = layout_of(a[0]);
  const Strides like = a.scope->find("anyOrder").truthy() ? x.strides : Strides::filled(x.shape.rank(), 0);
  return lowered(Resizing(x, values, attrs).problem(), memory_order(like));
}

Value resize_problem(const jinja::Arguments& a) { return resized(a, a[1], a[2]); }

Value upsample_problem(const jinja::Arguments& a) {
  return resized(a, Dict{{"scales", a[1]}}, Dict{{"mode", a[2]}, {"coordinate_transformation_mode", "asymmetric"}});
}

const std::array kResizeFunctions{ManifestFunction("resizeProblem", resize_problem),
                                  ManifestFunction("upsampleProblem", upsample_problem)};

}  // namespace
}  // namespace kernelry::filter
