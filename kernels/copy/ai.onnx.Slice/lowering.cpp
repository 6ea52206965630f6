// copySlice(tensor, values)
#include "copy/problem.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::copy {
namespace {

// The first index and the number of them, for an axis of that size.
std::pair<int64_t, int64_t> range_of(int64_t start, int64_t end, int64_t step, int64_t size) {
  if (size == 0) return {0, 0};
  const int64_t highest = step > 0 ? size : size - 1;
  start = std::clamp<int64_t>(start < 0 ? start + size : start, 0, highest);
  end = std::clamp<int64_t>(end < 0 ? end + size : end, step > 0 ? 0 : -1, highest);
  const bool any = step > 0 ? start < end : start > end;
  return {start, any ? (end - start + (step > 0 ? -1 : 1)) / step + 1 : 0};
}

Value copy_slice(const jinja::Arguments& a) {
  Shape shape = a[0]["shape"].as_shape();
  const Value& values = a[1];
  const Shape starts = values["starts"].as_shape();
  const Shape ends = values["ends"].as_shape();
  const Shape steps = values["steps"].is_defined() ? values["steps"].as_shape() : Shape::filled(starts.rank(), 1);
  Shape axes;
  for (size_t i = 0; i < starts.rank(); ++i) axes.push_back(static_cast<int64_t>(i));
  axes = distinct_axes(values["axes"].is_defined() ? values["axes"].as_shape() : axes, shape, "data");
  if (ends.rank() != starts.rank() || steps.rank() != starts.rank() || axes.rank() != starts.rank()) {
    refuse("starts, ends, axes and steps must be equally long, but are {}, {}, {} and {}", to_string(starts),
           to_string(ends), to_string(axes), to_string(steps));
  }
  map::Walk from = map::walk_of(a[0]);
  for (size_t i = 0; i < axes.rank(); ++i) {
    if (steps[i] == 0) refuse("steps is {}, but a step cannot be 0", to_string(steps));
    const auto [first, count] = range_of(starts[i], ends[i], steps[i], shape[axes[i]]);
    shape[axes[i]] = count;
    from.offset += first * from.strides[axes[i]];
    if (count > 1) from.strides[axes[i]] *= steps[i];
  }
  return Problem(*a.scope).add_view(shape, from).to_value();
}

const ManifestFunction kCopySlice("copySlice", copy_slice);

}  // namespace
}  // namespace kernelry::copy
