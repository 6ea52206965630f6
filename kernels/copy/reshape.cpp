// copyReshape(tensor, shape), and the functions that give that shape for Reshape, Squeeze and Unsqueeze.
#include "copy/problem.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::copy {
namespace {

using Args = const jinja::Arguments&;

// Nothing if a new axis would cross from one evenly spaced run of the old elements into another.
std::optional<Strides> strides_after(Layout old, const Shape& shape) {
  if (old.is_dense()) return dense_strides(shape);
  merge_axes(old.shape, {&old.strides, 1});
  Strides strides = shape;
  size_t run = old.shape.rank() - 1;
  int64_t covered = 1;
  for (size_t axis = shape.rank(); axis-- > 0;) {
    if (covered == old.shape[run] && run > 0) {
      --run;
      covered = 1;
    }
    strides[axis] = old.strides[run] * covered;
    covered *= shape[axis];
    if (old.shape[run] % covered != 0) return std::nullopt;
  }
  return strides;
}

Value copy_reshape(Args a) {
  const Layout old = layout_of(a[0]);
  const Shape shape = a[1].as_shape();
  if (shape.count() != old.shape.count()) fail("{} and {} differ in size", to_string(old.shape), to_string(shape));
  map::Walk from = map::walk_of(a[0]);
  Problem problem(*a.scope);
  if (const std::optional<Strides> strides = strides_after(old, shape)) {
    from.strides = *strides;
    return problem.add_view(shape, from).to_value();
  }
  problem.add_output(shape);
  problem.add_move(old.shape, from, dense_strides(old.shape), 0);
  return problem.to_value();
}

// reshaped(old, wanted, allowzero): a size of 0 copies the old one unless `allowzero`, and one of -1 takes what is
// left.
Value reshaped(Args a) {
  const Shape old = a[0].as_shape();
  const auto cannot = [&](std::string_view why) {
    refuse("cannot reshape {} to {}: {}", to_string(old), to_json(a[1]), why);
  };
  if (a[1].as_list().size() > kMaxRank) cannot("a tensor has at most 8 axes");
  Shape shape = a[1].as_shape();
  std::optional<size_t> free;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 0 && !a[2].truthy()) {
      if (axis >= old.rank()) cannot("a 0 copies an axis that is not there");
      shape[axis] = old[axis];
    }
    if (shape[axis] < -1 || (shape[axis] == -1 && free)) cannot("only one size may be negative, and that -1");
    if (shape[axis] == -1) shape[free.emplace(axis)] = 1;
  }
  if (free && shape.count() == 0) cannot("beside a 0, the -1 could be any size");
  if (free) shape[*free] = old.count() / shape.count();
  if (shape.count() != old.count()) cannot("the numbers of elements differ");
  return shape;
}

// squeezed(tensor, axes): with none for the axes, all of size 1 go.
Value squeezed(Args a) {
  const Shape old = a[0]["shape"].as_shape();
  const std::string& key = a[0]["key"].as_string();
  const bool all = a[1].is(Value::Kind::null);
  const Shape axes = all ? Shape() : distinct_axes(a[1].as_shape(), old, key);
  Shape shape;
  for (size_t axis = 0; axis < old.rank(); ++axis) {
    const bool goes = all ? old[axis] == 1 : std::ranges::count(axes, axis) > 0;
    if (goes && old[axis] != 1) refuse("{} is {}, whose axis {} is not of size 1", key, to_string(old), axis);
    if (!goes) shape.push_back(old[axis]);
  }
  return shape;
}

// unsqueezed(tensor, axes)
Value unsqueezed(Args a) {
  const Shape old = a[0]["shape"].as_shape();
  Shape shape = Shape::filled(old.rank() + a[1].as_list().size(), 1);
  const Shape axes = distinct_axes(a[1].as_shape(), shape, "a result of that rank");
  const int64_t* next = old.begin();
  for (size_t axis = 0; axis < shape.rank(); ++axis) shape[axis] = std::ranges::count(axes, axis) > 0 ? 1 : *next++;
  return shape;
}

const std::array kFunctions{ManifestFunction("copyReshape", copy_reshape), ManifestFunction("reshaped", reshaped),
                            ManifestFunction("squeezed", squeezed), ManifestFunction("unsqueezed", unsqueezed)};

}  // namespace
}  // namespace kernelry::copy
