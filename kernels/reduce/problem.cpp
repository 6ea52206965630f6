#include "reduce/problem.h"

#include "core/strided.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::reduce {
namespace {

Value reduce_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]);
  const Shape axes = distinct_axes(a[1].as_shape(), x.shape, a[0]["key"].as_string());
  std::array<Axes, 2> parts;  // kept and summed
  Shape output;
  for (size_t axis = 0; axis < x.shape.rank(); ++axis) {
    const bool summed = std::ranges::count(axes, axis) > 0;
    parts.at(summed ? 1 : 0).shape.push_back(x.shape[axis]);
    parts.at(summed ? 1 : 0).strides.push_back(x.strides[axis]);
    if (!summed || a[2].truthy()) output.push_back(summed ? 1 : x.shape[axis]);
  }
  for (Axes& part : parts) merge_axes(part.shape, {&part.strides, 1});
  return Dict{{"outputShape", output},
              {"kept", List{parts[0].shape, parts[0].strides}},
              {"summed", List{parts[1].shape, parts[1].strides}},
              {"scale", a[3].truthy() ? 1 / static_cast<double>(parts[1].shape.count()) : 1.0}};
}

const ManifestFunction kReduceProblem("reduceProblem", reduce_problem);

}  // namespace

Problem Problem::from_value(const Value& value) {
  const auto axes = [](const Value& pair) {
    return Axes{pair.as_list().at(0).as_shape(), pair.as_list().at(1).as_shape()};
  };
  return {axes(value["kept"]), axes(value["summed"]), value["scale"].as_real()};
}

}  // namespace kernelry::reduce
