// reduceProblem(tensor, axes, keepdims, fold='sum', power=0, finish=[], epsilon=0), with the names of problem.h.
// The result also has the "outputShape".
#include "reduce/problem.h"

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::reduce {
namespace {

// In the order of their enums.
constexpr std::array kFolds{"sum", "product", "max", "min", "exponentials", "moments", "search"};
constexpr std::array kFinishes{"mean",    "add_epsilon", "root",   "log",           "log1p",
                               "add_one", "add_centre",  "invert", "invert_nonzero"};

template <class Enum>
Enum enum_named(std::span<const char* const> names, const Value& name) {
  const auto found = std::ranges::find(names, name.as_string());
  if (found == names.end()) fail("a reduction has no '{}'", name.as_string());
  return static_cast<Enum>(found - names.begin());
}

Value reduce_problem(const jinja::Arguments& a) {
  const Layout x = layout_of(a[0]);
  const Shape axes = distinct_axes(a[1].as_shape(), x.shape, a[0]["key"].as_string());
  const auto is_summed = [&](size_t axis) { return std::ranges::count(axes, axis) > 0; };
  Shape output;
  Shape with_ones;
  for (size_t axis = 0; axis < x.shape.rank(); ++axis) {
    with_ones.push_back(is_summed(axis) ? 1 : x.shape[axis]);
    if (!is_summed(axis) || a[2].truthy()) output.push_back(with_ones.back());
  }
  const Strides places = dense_strides(with_ones);
  Shape kept;
  std::array<Strides, 2> kept_strides;  // in x and in the output
  Axes summed;
  for (const int64_t axis : memory_order(x.strides)) {
    (is_summed(axis) ? summed.shape : kept).push_back(x.shape[axis]);
    (is_summed(axis) ? summed.strides : kept_strides[0]).push_back(x.strides[axis]);
    if (!is_summed(axis)) kept_strides[1].push_back(places[axis]);
  }
  merge_axes(kept, kept_strides);
  merge_axes(summed.shape, {&summed.strides, 1});
  return Dict{{"outputShape", output},
              {"kept", List{kept, kept_strides[0]}},
              {"summed", List{summed.shape, summed.strides}},
              {"places", kept_strides[1]},
              {"fold", a.get(3, "fold", "sum")},
              {"power", a.get(4, "power", 0)},
              {"finish", a.get(5, "finish", List())},
              {"epsilon", a.get(6, "epsilon", 0.0)}};
}

// extremeProblem(problem, largest, last): where, among the terms of one axis, the largest or the smallest lies.
Value extreme_problem(const jinja::Arguments& a) {
  if (Problem::from_value(a[0]).summed.shape.count() == 0) refuse("the axis is empty, so it has no extreme");
  return merged(a[0], Dict{{"fold", "search"}, {"largest", a[1].truthy()}, {"last", a[2].truthy()}});
}

const ManifestFunction kReduceProblem("reduceProblem", reduce_problem);
const ManifestFunction kExtremeProblem("extremeProblem", extreme_problem);

}  // namespace

int64_t Problem::keep_short_runs() {
  constexpr int64_t kShort = 64;
  const int64_t run = summed.shape.back();
  const bool side_by_side = summed.strides.back() == 1 && kept.strides.back() == run;
  if (!side_by_side || run == 0 || run >= kShort || summed.shape.count() / run < kShort) return 1;
  kept.shape[kept.shape.rank() - 1] *= run;
  kept.strides[kept.shape.rank() - 1] = 1;
  const size_t left = summed.shape.rank() - 1;
  summed = {axes_of(summed.shape, 0, left), axes_of(summed.strides, 0, left)};
  return run;
}

Problem Problem::from_value(const Value& value) {
  const auto axes = [](const Value& pair) {
    return Axes{pair.as_list().at(0).as_shape(), pair.as_list().at(1).as_shape()};
  };
  std::vector<Finish> finish;
  for (const Value& name : value["finish"].as_list()) finish.push_back(enum_named<Finish>(kFinishes, name));
  return {axes(value["kept"]),        axes(value["summed"]),
          value["places"].as_shape(), enum_named<Fold>(kFolds, value["fold"]),
          value["power"].as_int(),    finish,
          value["epsilon"].as_real()};
}

}  // namespace kernelry::reduce
