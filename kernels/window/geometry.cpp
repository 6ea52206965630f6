#include "window/geometry.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"

namespace kernelry::window {

Shape numbers_of(const Value& given, std::string_view name, size_t count, int64_t least) {
  if (given.items().empty()) return Shape::filled(count, least);
  const auto fits = [&](const Value& number) { return number.as_int() >= least && number.as_int() <= kLargest; };
  if (given.as_list().size() != count || !std::ranges::all_of(given.as_list(), fits)) {
    refuse("{} is {}, but must be {} number(s) from {} to {}", name, to_json(given), count, least, kLargest);
  }
  return given.as_shape();
}

Geometry::Geometry(const Layout& image, const Shape& taps, const Value& attrs) {
  if (image.shape.rank() < 3 || image.shape.rank() > 2 + kMaxAxes) {
    refuse("x is {}, but must be (N, C) and 1 to {} spatial axes", to_string(image.shape), kMaxAxes);
  }
  const size_t rank = image.shape.rank() - 2;
  if (taps.rank() == 0) refuse("the kernel's shape is empty");
  numbers_of(taps, "the kernel's shape", rank, 1);
  const Shape strides = numbers_of(attrs["strides"], "strides", rank, 1);
  const Shape dilations = numbers_of(attrs["dilations"], "dilations", rank, 1);
  const std::string& automatic = attrs["auto_pad"].as_string();
  const Shape pads = numbers_of(automatic == "NOTSET" ? attrs["pads"] : List(), "pads", 2 * rank, 0);
  for (size_t i = 0; i < rank; ++i) {
    Axis axis{image.shape[2 + i], image.strides[2 + i], 0, taps[i], strides[i], dilations[i], pads[i], pads[rank + i]};
    const int64_t reach = (axis.taps - 1) * axis.dilation + 1;
    if (reach > kLargest) refuse("the kernel reaches over {} elements, but may over {}", reach, kLargest);
    if (automatic.starts_with("SAME")) {
      axis.outputs = ceil_div(axis.size, axis.stride);
      const int64_t padding = std::max<int64_t>((axis.outputs - 1) * axis.stride + reach - axis.size, 0);
      axis.pad = automatic == "SAME_UPPER" ? padding / 2 : ceil_div(padding, 2);
      axis.pad_end = padding - axis.pad;
    } else {
      const bool up = attrs["ceil_mode"].truthy() && automatic == "NOTSET";
      const int64_t room = axis.size + pads[i] + pads[rank + i] - reach + (up ? axis.stride - 1 : 0);
      if (room < 0) {
        refuse("x is {}, whose axis {} is shorter with its padding than the kernel's {}", to_string(image.shape), 2 + i,
               reach);
      }
      axis.outputs = room / axis.stride + 1;
      // No window starts in the padding at the end.
      if (up && (axis.outputs - 1) * axis.stride >= axis.size + axis.pad) --axis.outputs;
    }
    axes.push_back(axis);
  }
}

Geometry::Geometry(const Value& value) {
  for (const Value& listed : value.as_list()) {
    const Shape n = listed.as_shape();
    axes.push_back({n[0], n[1], n[2], n[3], n[4], n[5], n[6], n[7]});
  }
}

Shape Geometry::each(int64_t Axis::* member) const {
  Shape members;
  for (const Axis& axis : axes) members.push_back(axis.*member);
  return members;
}

Value Geometry::to_value() const {
  List listed;
  for (const Axis& a : axes)
    listed.emplace_back(Shape{a.size, a.step, a.outputs, a.taps, a.stride, a.dilation, a.pad, a.pad_end});
  return listed;
}

void Geometry::add_uniforms(Dict& uniforms) const {
  for (size_t i = 0; i < axes.size(); ++i) {
    const Axis& a = axes[i];
    const Dict members{{"size", a.size},     {"step", a.step},         {"outputs", a.outputs}, {"taps", a.taps},
                       {"stride", a.stride}, {"dilation", a.dilation}, {"pad", a.pad}};
    for (const auto& [name, value] : members) uniforms.emplace_back(name + std::to_string(i), value);
  }
}

void check_weights(const Shape& image, const Shape& w, const Value& attrs) {
  const auto both = [&] { return formatted("x is {} and w is {}", to_string(image), to_string(w)); };
  if (image.rank() < 3 || w.rank() != image.rank()) refuse("{}, but both must have one rank, from 3", both());
  const int64_t groups = attrs["group"].as_int();
  if (groups < 1 || image[1] % groups != 0 || image[1] / groups != w[1] || w[0] % groups != 0)
    refuse("{}, whose channels do not fit {} group(s)", both(), groups);
  if (attrs["kernel_shape"].truthy() && attrs["kernel_shape"] != Value(axes_of(w, 2, w.rank())))
    refuse("{}, but kernel_shape is {}", both(), to_json(attrs["kernel_shape"]));
}

Strides channels_last(const Shape& shape) {
  Shape order{0};
  for (size_t axis = 2; axis < shape.rank(); ++axis) order.push_back(static_cast<int64_t>(axis));
  order.push_back(1);
  return strides_in_order(shape, order);
}

}  // namespace kernelry::window
