#include "core/strided.h"

#include <cstdlib>
#include <vector>

#include "core/arithmetic.h"

namespace kernelry {
namespace {

// The axes that take up memory, outermost first.
std::vector<size_t> stored_axes(const Layout& layout) {
  std::vector<size_t> axes;
  for (size_t axis = 0; axis < layout.shape.rank(); ++axis) {
    if (layout.shape[axis] > 1 && layout.strides[axis] != 0) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater(), [&](size_t axis) { return std::abs(layout.strides[axis]); });
  return axes;
}

}  // namespace

Layout::Layout(DType dtype, const Shape& shape, const Strides& strides) : dtype(dtype), shape(shape), strides(strides) {
  if (strides.rank() != shape.rank()) {
    fail("the strides {} do not have the rank of the shape {}", to_string(strides), to_string(shape));
  }
}

bool Layout::is_dense() const {
  if (shape.count() == 0) return true;
  int64_t stride = 1;
  for (size_t axis = shape.rank(); axis-- > 0;) {
    if (shape[axis] != 1 && strides[axis] != stride) return false;
    stride *= shape[axis];
  }
  return true;
}

std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b) {
  if (a.rank() < b.rank()) return broadcast_shapes(b, a);
  Shape result = a;
  for (size_t axis = 0; axis < b.rank(); ++axis) {
    int64_t& size = result[axis + a.rank() - b.rank()];
    if (size == 1) size = b[axis];
    if (b[axis] != 1 && b[axis] != size) return std::nullopt;
  }
  return result;
}

Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target) {
  Strides result = Strides::filled(target.rank(), 0);
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] != 1) result[axis + target.rank() - shape.rank()] = strides[axis];
  }
  return result;
}

size_t normal_axis(int64_t axis, const Shape& shape, std::string_view name) {
  const auto rank = static_cast<int64_t>(shape.rank());
  if (axis < -rank || axis >= rank) refuse("{} is {}, which has no axis {}", name, to_string(shape), axis);
  return axis < 0 ? axis + rank : axis;
}

Shape distinct_axes(const Shape& axes, const Shape& shape, std::string_view name) {
  Shape normal;
  for (const int64_t given : axes) {
    const auto axis = static_cast<int64_t>(normal_axis(given, shape, name));
    if (std::ranges::count(normal, axis) > 0) refuse("the axes {} name one twice", to_string(axes));
    normal.push_back(axis);
  }
  return normal;
}

Shape memory_order(const Strides& strides) {
  std::vector<int64_t> moving;
  for (size_t axis = 0; axis < strides.rank(); ++axis) {
    if (strides[axis] != 0) moving.push_back(static_cast<int64_t>(axis));
  }
  std::ranges::stable_sort(moving, std::greater(), [&](int64_t axis) { return std::abs(strides[axis]); });
  Shape order;
  auto next = moving.begin();
  for (size_t axis = 0; axis < strides.rank(); ++axis)
    order.push_back(strides[axis] != 0 ? *next++ : static_cast<int64_t>(axis));
  return order;
}

bool has_no_gaps(const Layout& layout) {
  const Shape order = memory_order(layout.strides);
  return Layout(layout.dtype, permuted(layout.shape, order), permuted(layout.strides, order)).is_dense();
}

Strides strides_in_order(const Shape& shape, const Shape& order) {
  const Strides dense = dense_strides(permuted(shape, order));
  Strides strides = shape;
  for (size_t i = 0; i < order.rank(); ++i) strides[order[i]] = dense[i];
  return strides;
}

void merge_axes(Shape& shape, std::span<Strides> operands) {
  Shape merged;
  std::vector<Strides> kept(operands.size());
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 1) continue;
    bool joins = merged.rank() > 0;
    for (size_t i = 0; joins && i < operands.size(); ++i) joins = kept[i].back() == operands[i][axis] * shape[axis];
    if (!joins) {
      merged.push_back(1);
      for (Strides& strides : kept) strides.push_back(0);
    }
    merged.back() *= shape[axis];
    for (size_t i = 0; i < operands.size(); ++i) kept[i].back() = operands[i][axis];
  }
  const bool single = merged.rank() == 0;
  shape = single ? Shape{1} : merged;
  for (size_t i = 0; i < operands.size(); ++i) operands[i] = single ? Strides{1} : kept[i];
}

Extent extent_of(const Shape& shape, const Strides& strides) {
  Extent extent{0, 1};
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    if (shape[axis] == 0) return {};
    const int64_t reach = checked_multiply(shape[axis] - 1, strides[axis]);
    int64_t& side = reach < 0 ? extent.first : extent.end;
    side = checked_add(side, reach);
  }
  return extent;
}

bool overlap(const View& a, const View& b) {
  const auto bounds = [](const View& view) {
    const Extent extent = extent_of(view.shape, view.strides);
    const auto address = reinterpret_cast<uintptr_t>(view.data);
    return std::pair(address + bytes_of(view.dtype, extent.first), address + bytes_of(view.dtype, extent.end));
  };
  return a.data != nullptr && bounds(a).first < bounds(b).second && bounds(b).first < bounds(a).second;
}

Layout compact_layout(const Layout& layout) {
  if (layout.is_dense()) return {layout.dtype, layout.shape};
  Strides strides = Strides::filled(layout.shape.rank(), 0);
  const std::vector<size_t> axes = stored_axes(layout);
  int64_t stride = 1;
  for (size_t i = axes.size(); i-- > 0;) {
    strides[axes[i]] = stride;
    stride *= layout.shape[axes[i]];
  }
  return {layout.dtype, layout.shape, strides};
}

View in_compact_order(const View& source) {
  if (source.is_dense()) return source;
  View ordered(source.data, Layout(source.dtype, {}));
  for (const size_t axis : stored_axes(source)) {
    ordered.shape.push_back(source.shape[axis]);
    ordered.strides.push_back(source.strides[axis]);
  }
  return ordered;
}

}  // namespace kernelry
