// normalizeProblem(kind, x, axis, single=, epsilon=, skip=, bias=, scale=, shift=, mean=, inverse=, sum=) normalizes
// the axes from `axis` on, or with `single` that one alone. The next four are keys of inputs, which may be absent, and
// the last three are numbers of outputs, or false. The result also has the "statisticsShape".
#include "normalize/problem.h"

#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::normalize {
namespace {

Value broadcast_value(const Value& tensor, const Value& x, size_t axis) {
  if (!tensor.is_defined()) return {};
  const Layout own = layout_of(tensor);
  const Shape shape = x["shape"].as_shape();
  if (broadcast_shapes(own.shape, shape) != shape) {
    refuse("{} is {}, which does not broadcast to the shape {} of {}", tensor["key"].as_string(), to_string(own.shape),
           to_string(shape), x["key"].as_string());
  }
  const Strides strides = broadcast_strides(own.shape, own.strides, shape);
  List parts{tensor["port"]};
  for (const auto& [first, end] : {std::pair(size_t{0}, axis), std::pair(axis, shape.rank())}) {
    Shape sizes = axes_of(shape, first, end);
    Strides steps = axes_of(strides, first, end);
    merge_axes(sizes, {&steps, 1});
    parts.insert(parts.end(), {sizes, steps});
  }
  return parts;
}

Value normalize_problem(const jinja::Arguments& a) {
  const Value& x = a[1];
  const Shape shape = x["shape"].as_shape();
  const size_t axis = normal_axis(a[2].as_int(), shape, x["key"].as_string());
  const size_t end = lookup(a.named, "single").truthy() ? axis + 1 : shape.rank();
  const int64_t step = axes_of(shape, end, shape.rank()).count();
  const Shape outer = axes_of(shape, 0, axis);
  Dict problem{{"kind", a[0]},
               {"rows", outer.count() * step},
               {"columns", axes_of(shape, axis, end).count()},
               {"step", step},
               {"statisticsShape", joined(outer, Shape::filled(shape.rank() - axis, 1))}};
  for (const auto& [name, value] : a.named) {
    const bool input = value.is(Value::Kind::string);
    problem.emplace_back(name, input ? broadcast_value(a.scope->find("tensors")[value.as_string()], x, axis) : value);
  }
  return problem;
}

const ManifestFunction kNormalizeProblem("normalizeProblem", normalize_problem);

Broadcast broadcast_of(const Value& value) {
  const List& parts = value.items();
  if (parts.empty()) return {};
  return {parts[0].as_int(), parts.at(1).as_shape(), parts.at(2).as_shape(), parts.at(3).as_shape(),
          parts.at(4).as_shape()};
}

}  // namespace

Problem Problem::from_value(const Value& value) {
  const auto port = [&](std::string_view name) { return value[name].truthy() ? value[name].as_int() : -1; };
  return {value["kind"].as_string(),
          value["rows"].as_int(),
          value["columns"].as_int(),
          value["step"].as_int(),
          value["epsilon"].is_defined() ? value["epsilon"].as_real() : 0,
          broadcast_of(value["skip"]),
          broadcast_of(value["bias"]),
          broadcast_of(value["scale"]),
          broadcast_of(value["shift"]),
          port("mean"),
          port("inverse"),
          port("sum")};
}

}  // namespace kernelry::normalize
