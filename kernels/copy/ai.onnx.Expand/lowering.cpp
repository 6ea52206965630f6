// copyExpand(tensor, shape)
#include "copy/problem.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::copy {
namespace {

Value copy_expand(const jinja::Arguments& a) {
  const Shape old = a[0]["shape"].as_shape();
  const std::optional<Shape> shape = broadcast_shapes(old, a[1].as_shape());
  if (!shape) refuse("input is {}, which does not broadcast with the shape {}", to_string(old), to_json(a[1]));
  map::Walk from = map::walk_of(a[0]);
  from.strides = broadcast_strides(old, from.strides, *shape);
  return Problem(*a.scope).add_view(*shape, from).to_value();
}

const ManifestFunction kCopyExpand("copyExpand", copy_expand);

}  // namespace
}  // namespace kernelry::copy
