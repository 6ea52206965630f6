// padProblem(tensors, values, attrs), cropPadProblem(tensor, shape, axes) and tileProblem(tensor, repeats).
#include "pad/problem.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::pad {
namespace {

constexpr std::array<std::string_view, 4> kModes{"constant", "edge", "reflect", "wrap"};

Mode mode_named(const Value& name) {
  return static_cast<Mode>(std::ranges::find(kModes, name.as_string()) - kModes.begin());
}

// An axis without borders joins the one before it, unless that would mirror or repeat parts of its rows.
std::vector<Axis> joined_axes(const std::vector<Axis>& axes, Mode mode) {
  std::vector<Axis> kept;
  for (const Axis& axis : axes) {
    if (axis.padded == 1) continue;
    if (kept.empty() || !axis.plain() || kept.back().stride != axis.stride * axis.size ||
        !(kept.back().plain() || mode == Mode::constant || mode == Mode::wrap)) {
      kept.push_back(axis);
      continue;
    }
    Axis& outer = kept.back();
    outer = {outer.size * axis.size, axis.stride, outer.before * axis.size, outer.padded * axis.size};
  }
  return kept.empty() ? std::vector<Axis>(1) : kept;
}

// A negative border crops.
Value bordered(const jinja::Arguments& a, const Value& tensor, const Shape& before, const Shape& after,
               const Value& mode) {
  const Layout x = layout_of(tensor);
  const std::string& key = tensor["key"].as_string();
  Shape shape = x.shape;
  std::vector<Axis> own;
  int64_t offset = 0;
  for (size_t i = 0; i < shape.rank(); ++i) {
    shape[i] = checked_add(checked_add(x.shape[i], before[i]), after[i]);
    if (shape[i] < 0) refuse("{} is {}, and the pads crop more than its axis {} has", key, to_string(x.shape), i);
    const int64_t front = -std::clamp<int64_t>(before[i], -x.shape[i], 0);
    const int64_t size = std::max<int64_t>(x.shape[i] - front + std::clamp<int64_t>(after[i], -x.shape[i], 0), 0);
    own.push_back({size, x.strides[i], std::max<int64_t>(before[i], 0), shape[i]});
    offset += front * x.strides[i];
  }
  const Shape order = memory_order(a.scope->find("anyOrder").truthy() ? x.strides : dense_strides(x.shape));
  std::vector<Axis> axes;
  for (const int64_t axis : order) axes.push_back(own[axis]);
  const int64_t total = shape.count();
  if (std::ranges::count(axes, 0, &Axis::size) == 0) {
    axes = joined_axes(axes, mode_named(mode));
  } else if (total == 0 || mode == "constant") {
    axes = {{0, 0, 0, total}};
    offset = 0;
  } else {
    refuse("{} is {}, which leaves nothing for the mode {} to repeat", key, to_string(x.shape), mode.as_string());
  }

  List listed;
  Dict uniforms{{"total", total}, {"columns", axes.back().padded}, {"offset", offset}};
  for (const Axis& axis : axes) {
    const Dict fields{{"size", axis.size}, {"stride", axis.stride}, {"before", axis.before}, {"padded", axis.padded}};
    for (const auto& [name, value] : fields) uniforms.emplace_back(formatted("{}{}", name, listed.size()), value);
    listed.emplace_back(fields);
  }
  uniforms.emplace_back("value", 0.0);
  return Dict{{"mode", mode},         {"axes", listed},       {"rank", axes.size()},
              {"uniforms", uniforms}, {"outputShape", shape}, {"outputStrides", strides_in_order(shape, order)}};
}

// All of them by default.
Shape chosen_axes(const Value& given, const Shape& shape, std::string_view name) {
  if (given.is(Value::Kind::list)) return distinct_axes(given.as_shape(), shape, name);
  Shape axes;
  for (size_t axis = 0; axis < shape.rank(); ++axis) axes.push_back(static_cast<int64_t>(axis));
  return axes;
}

Value pad_problem(const jinja::Arguments& a) {
  const Layout data = layout_of(a[0]["data"]);
  const Shape axes = chosen_axes(a[1]["axes"], data.shape, "data");
  const List& pads = a[1]["pads"].as_list();
  if (pads.size() != 2 * axes.rank())
    refuse("pads is {}, but must have two numbers for each of {} axes", to_json(pads), axes.rank());
  const Value& constant = a[0]["constant_value"];
  if (constant.is_defined() && constant["shape"].as_shape().count() != 1)
    refuse("constant_value is {}, but must be one number", to_json(constant["shape"]));
  if (a[2]["value"].as_real() != 0 && (constant.is_defined() || !is_float(data.dtype)))
    refuse("the attribute value is for floats without a constant_value");
  Shape before = Shape::filled(data.shape.rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.rank(); ++i) {
    before[axes[i]] = pads[i].as_int();
    after[axes[i]] = pads[axes.rank() + i].as_int();
  }
  return merged(bordered(a, a[0]["data"], before, after, a[2]["mode"]),
                Dict{{"constantPort", constant.is_defined() ? constant["port"] : Value(nullptr)},
                     {"uniforms", Dict{{"value", a[2]["value"]}}}});
}

Value crop_pad_problem(const jinja::Arguments& a) {
  const Shape data = a[0]["shape"].as_shape();
  const Shape axes = chosen_axes(a[2], data, "input_data");
  const Shape wanted = a[1].as_shape();
  if (wanted.rank() != axes.rank() || std::ranges::any_of(wanted, [](int64_t size) { return size < 0; }))
    refuse("shape is {}, but must have a size for each of {} axes", to_string(wanted), axes.rank());
  Shape before = Shape::filled(data.rank(), 0);
  Shape after = before;
  for (size_t i = 0; i < axes.rank(); ++i) {
    const int64_t growth = wanted[i] - data[axes[i]];
    before[axes[i]] = growth / 2;
    after[axes[i]] = growth - growth / 2;
  }
  return bordered(a, a[0], before, after, "constant");
}

Value tile_problem(const jinja::Arguments& a) {
  const Shape data = a[0]["shape"].as_shape();
  Shape after = a[1].as_shape();
  if (after.rank() != data.rank() || std::ranges::any_of(after, [](int64_t count) { return count < 0; }))
    refuse("input is {} and repeats is {}, which must have a count for each axis", to_string(data), to_string(after));
  for (size_t axis = 0; axis < data.rank(); ++axis) after[axis] = checked_multiply(data[axis], after[axis] - 1);
  return bordered(a, a[0], Shape::filled(data.rank(), 0), after, "wrap");
}

const std::array kFunctions{ManifestFunction("padProblem", pad_problem),
                            ManifestFunction("cropPadProblem", crop_pad_problem),
                            ManifestFunction("tileProblem", tile_problem)};

}  // namespace

Problem Problem::from_value(const Value& value) {
  const Value& uniforms = value["uniforms"];
  Problem problem{mode_named(value["mode"]), {}, uniforms["offset"].as_int(), uniforms["value"].as_real(), {}};
  for (const Value& axis : value["axes"].as_list()) {
    problem.axes.push_back(
        {axis["size"].as_int(), axis["stride"].as_int(), axis["before"].as_int(), axis["padded"].as_int()});
  }
  if (value["constantPort"].is_number()) problem.constant_port = value["constantPort"].as_int();
  return problem;
}

}  // namespace kernelry::pad
