// copyTranspose(tensor, perm): with none for the permutation, the axes are reversed.
#include "copy/problem.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::copy {
namespace {

Value copy_transpose(const jinja::Arguments& a) {
  const Shape shape = a[0]["shape"].as_shape();
  const std::string& key = a[0]["key"].as_string();
  Shape order;
  for (size_t axis = shape.rank(); axis-- > 0;) order.push_back(static_cast<int64_t>(axis));
  if (!a[1].is(Value::Kind::null)) order = distinct_axes(a[1].as_shape(), shape, key);
  if (order.rank() != shape.rank()) refuse("{} is {}, but perm is {}", key, to_string(shape), to_json(a[1]));
  map::Walk from = map::walk_of(a[0]);
  from.strides = permuted(from.strides, order);
  return Problem(*a.scope).add_view(permuted(shape, order), from).to_value();
}

const ManifestFunction kCopyTranspose("copyTranspose", copy_transpose);

}  // namespace
}  // namespace kernelry::copy
