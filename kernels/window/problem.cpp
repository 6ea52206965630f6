#include "window/problem.h"

namespace kernelry::window {

Value Problem::to_value() const {
  const auto listed = [](const std::optional<Strides>& strides) { return strides ? Value(*strides) : Value(); };
  // A wider window would need a large copy for a few outputs.
  const auto narrow = [](const Axis& axis) { return axis.stride <= 4 && (axis.taps - 1) * axis.dilation <= 64; };
  const bool by_planes = y.back() == 1 && shape.back() > 1 && shape.count() > 0 && geometry.axes.size() <= 2 &&
                         std::ranges::all_of(geometry.axes, narrow);
  return Dict{{"byPlanes", by_planes},
              {"geometry", geometry.to_value()},
              {"shape", shape},
              {"x", x},
              {"y", y},
              {"weights", weights},
              {"bias", listed(bias)},
              {"residual", listed(residual)},
              {"activation", activation ? activation->to_value() : Value()}};
}

Problem Problem::from_value(const Value& value) {
  const auto strides = [&](std::string_view name) {
    return value[name].is_defined() ? std::optional(value[name].as_shape()) : std::nullopt;
  };
  return {Geometry(value["geometry"]), value["shape"].as_shape(),
          value["x"].as_shape(),       value["y"].as_shape(),
          value["weights"].as_shape(), strides("bias"),
          strides("residual"),         map::Formula::optional_from(value["activation"])};
}

}  // namespace kernelry::window
