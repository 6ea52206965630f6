// poolProblem(x, attrs): the problem as "window", with the "outputShape" and the "outputStrides".
#include "window/problem.h"

#include "core/strided.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::window {
namespace {

Value pool_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]);
  const Geometry geometry(x, a[1]["kernel_shape"].as_shape(), a[1]);
  const Shape shape = joined(axes_of(x.shape, 0, 2), geometry.each(&Axis::outputs));
  const Strides y =
      a.scope->find("anyOrder").truthy() && x.strides[1] == 1 ? channels_last(shape) : dense_strides(shape);
  return Dict{
      {"window", Problem{geometry, shape, x.strides, y}.to_value()}, {"outputShape", shape}, {"outputStrides", y}};
}

const ManifestFunction kPoolProblem("poolProblem", pool_problem);

}  // namespace

Value Problem::to_value() const {
  const auto listed = [](const std::optional<Strides>& strides) { return strides ? Value(*strides) : Value(); };
  return Dict{{"geometry", geometry.to_value()},
              {"shape", shape},
              {"x", x},
              {"y", y},
              {"weights", listed(weights)},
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
          strides("weights"),          strides("bias"),
          strides("residual"),         map::Formula::optional_from(value["activation"])};
}

}  // namespace kernelry::window
