// copySplit(tensor, axis, sizes, parts): with none for the sizes, `parts` equal ones, of which the last may be smaller.
#include "copy/problem.h"
#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::copy {
namespace {

List equal_sizes(int64_t whole, int64_t parts) {
  if (parts < 1 || parts > UINT16_MAX) refuse("it needs split, or num_outputs from 1 to {}", UINT16_MAX);
  const int64_t each = ceil_div(whole, parts);
  List sizes(parts, each);
  sizes.back() = whole - each * (parts - 1);
  return sizes;
}

Value copy_split(const jinja::Arguments& a) {
  Shape shape = a[0]["shape"].as_shape();
  const size_t axis = normal_axis(a[1].as_int(), shape, "input");
  const List sizes = a[2].is(Value::Kind::null) ? equal_sizes(shape[axis], a[3].as_int()) : a[2].as_list();
  int64_t left = shape[axis];
  for (const Value& size : sizes) left = left < 0 || size.as_int() < 0 ? -1 : left - size.as_int();
  if (left != 0) refuse("input is {}, whose axis {} does not split into {}", to_string(shape), axis, to_json(sizes));
  Problem problem(*a.scope);
  map::Walk from = map::walk_of(a[0]);
  for (const Value& size : sizes) {
    shape[axis] = size.as_int();
    problem.add_view(shape, from);
    from.offset += shape[axis] * from.strides[axis];
  }
  return problem.to_value();
}

const ManifestFunction kCopySplit("copySplit", copy_split);

}  // namespace
}  // namespace kernelry::copy
