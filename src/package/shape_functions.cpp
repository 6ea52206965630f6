// The functions of manifests that work on shapes and axes.
#include "core/strided.h"
#include "core/text.h"
#include "jinja/operators.h"
#include "package/functions.h"

namespace kernelry {
namespace {

using jinja::Arguments;

// Calls part(shape, axis) for the arguments (shape, axis).
template <class Part>
Value around_axis(Part part) {
  return jinja::callable([part](const Arguments& a) -> Value {
    const Shape shape = a[0].as_shape();
    return part(shape, normal_axis(a[1].as_int(), shape, "the shape"));
  });
}

int64_t count_before(const Shape& shape, size_t axis) { return axes_of(shape, 0, axis).count(); }
int64_t count_after(const Shape& shape, size_t axis) { return axes_of(shape, axis + 1, shape.rank()).count(); }

Value size_of_axis(const Arguments& a) {
  Value size = jinja::element(a[0].as_shape(), a[1].as_int());
  if (!size.is_defined()) fail("the shape {} has no axis {}", to_json(a[0]), a[1].as_int());
  return size;
}

Shape common_shape(const Shape& a, const Shape& b) {
  const auto shape = broadcast_shapes(a, b);
  if (!shape) refuse("the shapes {} and {} do not broadcast", to_string(a), to_string(b));
  return *shape;
}

// NumPy's rule: a vector is a matrix whose added axis is dropped again.
Value product_shape(const Arguments& arguments) {
  const Shape a = arguments[0].as_shape();
  const Shape b = arguments[1].as_shape();
  if (a.rank() == 0 || b.rank() == 0 || a.back() != b[b.rank() - std::min<size_t>(b.rank(), 2)])
    refuse("the shapes {} and {} cannot be multiplied", to_string(a), to_string(b));
  const auto batch = [](const Shape& shape) { return axes_of(shape, 0, std::max<size_t>(shape.rank(), 2) - 2); };
  Shape shape = common_shape(batch(a), batch(b));
  if (a.rank() > 1) shape.push_back(a[a.rank() - 2]);
  if (b.rank() > 1) shape.push_back(b.back());
  return shape;
}

Value move_axis(const Arguments& a) {
  const Shape shape = a[0].as_shape();
  const size_t from = normal_axis(a[1].as_int(), shape, "the shape");
  List sizes = a[0].as_list();
  sizes.erase(sizes.begin() + from);
  sizes.insert(sizes.begin() + normal_axis(a[2].as_int(), shape, "the shape"), shape[from]);
  return sizes;
}

// hasAxis(axes, axis, rank), or hasAxis(shape, axis).
Value has_axis(const Arguments& a) {
  if (a.positional.size() < 3) return jinja::element(a[0], a[1].as_int()).is_defined();
  const auto wrapped = [&](const Value& axis) { return axis.as_int() + (axis.as_int() < 0 ? a[2].as_int() : 0); };
  return std::ranges::count(a[0].items(), wrapped(a[1]), wrapped) > 0;
}

Value is_unique_int_list(const Arguments& a) {
  if (!a[0].is(Value::Kind::list)) return false;
  std::set<int64_t> seen;
  return std::ranges::all_of(a[0].as_list(), [&](const Value& item) {
    return item.is(Value::Kind::integer) && seen.insert(item.as_int()).second;
  });
}

}  // namespace

Dict shape_functions() {
  using jinja::callable;
  using A = const Arguments&;
  return {
      {"numel", callable([](A a) { return a[0].as_shape().count(); })},
      {"dim", callable(size_of_axis)},
      {"outer", around_axis(count_before)},
      {"inner", around_axis(count_after)},
      {"rows", around_axis([](const Shape& shape, size_t axis) {
         return Shape{count_before(shape, axis), count_after(shape, axis)}.count();
       })},
      {"prefix", callable([](A a) { return jinja::slice(a[0], nullptr, a[1], nullptr); })},
      {"suffix", callable([](A a) { return jinja::slice(a[0], a[1], nullptr, nullptr); })},
      {"fill", callable([](A a) { return jinja::apply_operator("*", List{a[0]}, a[1]); })},
      {"moveAxis", callable(move_axis)},
      {"broadcastShape", callable([](A a) { return common_shape(a[0].as_shape(), a[1].as_shape()); })},
      {"matmulShape", callable(product_shape)},
      {"broadcastable", callable([](A a) { return broadcast_shapes(a[0].as_shape(), a[1].as_shape()).has_value(); })},
      {"sameShape", callable([](A a) { return a[0].as_shape() == a[1].as_shape(); })},
      {"hasAxis", callable(has_axis)},
      {"isUniqueIntList", callable(is_unique_int_list)}};
}

}  // namespace kernelry
