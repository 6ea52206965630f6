// Reasoning about strides: broadcasting, merging axes, extents, and walking rows.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "kernelry/view.h"

namespace kernelry {

// NumPy's rule; nothing when the shapes do not broadcast.
std::optional<Shape> broadcast_shapes(const Shape& a, const Shape& b);

// The strides that read a tensor as if it had the shape `target`, which it must broadcast to.
Strides broadcast_strides(const Shape& shape, const Strides& strides, const Shape& target);

// An axis of the tensor `name` that may count from the back, counted from the front.
size_t normal_axis(int64_t axis, const Shape& shape, std::string_view name);

// The same for several. Throws for one that is repeated.
Shape distinct_axes(const Shape& axes, const Shape& shape, std::string_view name);

// The sizes from `first` up to `end`.
inline Shape axes_of(const Shape& shape, size_t first, size_t end) {
  return Shape(std::span(shape.begin() + first, shape.begin() + end));
}

inline Shape joined(Shape front, const Shape& back) {
  for (const int64_t size : back) front.push_back(size);
  return front;
}

// The axis order[i] of `shape` becomes the axis i.
inline Shape permuted(const Shape& shape, const Shape& order) {
  Shape result;
  for (const int64_t axis : order) result.push_back(shape[axis]);
  return result;
}

// The axes from the one with the largest stride down. Those that are broadcast keep their place.
Shape memory_order(const Strides& strides);

// Without gaps, and with the axes lying in memory in that order, the outermost first.
Strides strides_in_order(const Shape& shape, const Shape& order);

// Whether it would be dense with its axes in that order.
bool has_no_gaps(const Layout& layout);

// Drops axes of size 1 and joins neighbours that every operand walks as one. At least one axis remains.
void merge_axes(Shape& shape, std::span<Strides> operands);

// The element offsets that a strided tensor touches: first <= offset < end. Empty for an empty tensor.
struct Extent {
  int64_t first = 0;
  int64_t end = 0;
  int64_t size() const { return end - first; }
};
Extent extent_of(const Shape& shape, const Strides& strides);

// Whether the stretches of memory that the two span do.
bool overlap(const View& a, const View& b);

// The offset of the element that comes at `index` in row-major order.
inline int64_t offset_at(const Shape& shape, const Strides& strides, int64_t index) {
  int64_t offset = 0;
  for (size_t axis = shape.rank(); axis-- > 1;) {
    offset += index % shape[axis] * strides[axis];
    index /= shape[axis];
  }
  return shape.rank() == 0 ? 0 : offset + index * strides[0];
}

inline int64_t offset_of(const Shape& position, const Strides& strides) {
  int64_t offset = 0;
  for (size_t axis = 0; axis < position.rank(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

inline Shape position_at(const Shape& shape, int64_t index) {
  Shape position = shape;
  for (size_t axis = shape.rank(); axis-- > 0; index /= shape[axis]) position[axis] = index % shape[axis];
  return position;
}

// To the next position in row-major order. False when it has wrapped around to the first.
inline bool step_on(Shape& position, const Shape& shape) {
  for (size_t axis = shape.rank(); axis-- > 0; position[axis] = 0) {
    if (++position[axis] < shape[axis]) return true;
  }
  return false;
}

// Visits `count` elements in row-major order from `first`, as runs along the last axis:
// visit(offset of the run's first element, elements visited before it, its length). Needs rank 1 or more.
template <class Visit>
void for_each_run(const Shape& shape, const Strides& strides, int64_t first, int64_t count, const Visit& visit) {
  if (count == 0) return;
  const size_t last = shape.rank() - 1;
  Shape position = position_at(shape, first);
  int64_t offset = offset_of(position, strides);
  for (int64_t done = 0; done < count;) {
    const int64_t length = std::min(count - done, shape[last] - position[last]);
    visit(offset, done, length);
    done += length;
    offset -= position[last] * strides[last];
    position[last] = 0;
    for (size_t axis = last; axis-- > 0;) {
      offset += strides[axis];
      if (++position[axis] < shape[axis]) break;
      offset -= shape[axis] * strides[axis];
      position[axis] = 0;
    }
  }
}

// The layout of a gapless copy that costs least: broadcast axes stay broadcast, and the others keep their order
// in memory, so that a transposed matrix is copied as one block.
Layout compact_layout(const Layout& layout);

// `source` with its axes in the memory order of compact_layout(), and without the broadcast ones.
View in_compact_order(const View& source);

// `elements` further on; the data of an empty tensor may be null.
inline const void* advance(const void* data, int64_t elements, DType dtype) {
  return elements == 0 ? data : static_cast<const char*>(data) + elements * static_cast<int64_t>(size_of(dtype));
}
inline void* advance(void* data, int64_t elements, DType dtype) {
  return const_cast<void*>(advance(static_cast<const void*>(data), elements, dtype));
}

// In 64 bits even where addresses have 32.
inline uint64_t bytes_of(DType dtype, int64_t count) { return static_cast<uint64_t>(count) * size_of(dtype); }

}  // namespace kernelry
