// copySplit(tensor, axis, sizes, parts): with none for the sizes, `parts` equal ones, of which the last may be smaller.
// copyPieces(tensor, axis, sizes, listed, keepsAxis): unless they are listed, all but the last have the one size.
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

List sizes_of_at_most(int64_t whole, int64_t each) {
  if (each < 1) refuse("split is {}, but must be positive", each);
  const int64_t parts = whole / each + (whole % each != 0 ? 1 : 0);
  if (parts < 1 || parts > UINT16_MAX) refuse("there would be {} pieces, but must be 1 to {}", parts, UINT16_MAX);
  List sizes(parts, each);
  sizes.back() = whole - each * (parts - 1);
  return sizes;
}

Value split_into(const jinja::Arguments& a, size_t axis, const List& sizes, bool keeps_axis) {
  Shape shape = a[0]["shape"].as_shape();
  int64_t left = shape[axis];
  for (const Value& size : sizes) left = left < 0 || size.as_int() < 0 ? -1 : left - size.as_int();
  if (left != 0) refuse("input is {}, whose axis {} does not split into {}", to_string(shape), axis, to_json(sizes));
  Problem problem(*a.scope);
  map::Walk from = map::walk_of(a[0]);
  for (const Value& size : sizes) {
    shape[axis] = size.as_int();
    map::Walk walk = from;
    const auto kept = [&](const Shape& all) {
      return keeps_axis ? all : joined(axes_of(all, 0, axis), axes_of(all, axis + 1, all.rank()));
    };
    walk.strides = kept(from.strides);
    problem.add_view(kept(shape), walk);
    from.offset += shape[axis] * from.strides[axis];
  }
  return problem.to_value();
}

Value copy_split(const jinja::Arguments& a) {
  const Shape shape = a[0]["shape"].as_shape();
  const size_t axis = normal_axis(a[1].as_int(), shape, "input");
  return split_into(a, axis, a[2].is(Value::Kind::null) ? equal_sizes(shape[axis], a[3].as_int()) : a[2].as_list(),
                    true);
}

Value copy_pieces(const jinja::Arguments& a) {
  const Shape shape = a[0]["shape"].as_shape();
  const size_t axis = normal_axis(a[1].as_int(), shape, "input");
  const List& given = a[2].as_list();
  return split_into(a, axis, a[3].truthy() ? given : sizes_of_at_most(shape[axis], given[0].as_int()), a[4].truthy());
}

const ManifestFunction kCopySplit("copySplit", copy_split);
const ManifestFunction kCopyPieces("copyPieces", copy_pieces);

}  // namespace
}  // namespace kernelry::copy
