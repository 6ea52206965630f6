// copyConcat(inputs, axis)
#include <utility>

#include "copy/problem.h"
#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::copy {
namespace {

Value copy_concat(const jinja::Arguments& a) {
  const List& inputs = a[0].as_list();
  const Value& first = inputs.at(0);
  Shape shape = first["shape"].as_shape();
  const size_t axis = normal_axis(a[1].as_int(), shape, first["key"].as_string());
  shape[axis] = 0;
  for (const Value& input : inputs) {
    Shape grown = input["shape"].as_shape();
    const int64_t length = std::exchange(grown[axis], shape[axis]);
    if (grown != shape) {
      refuse("{} is {} and {} is {}, but they may differ only in the axis {}", first["key"].as_string(),
             to_json(first["shape"]), input["key"].as_string(), to_json(input["shape"]), axis);
    }
    shape[axis] = checked_add(shape[axis], length);
  }
  Problem problem(*a.scope);
  problem.add_output(shape);
  const Strides strides = dense_strides(shape);
  int64_t offset = 0;
  for (const Value& input : inputs) {
    const Shape own = input["shape"].as_shape();
    problem.add_move(own, map::walk_of(input), strides, offset);
    offset += own[axis] * strides[axis];
  }
  return problem.to_value();
}

const ManifestFunction kCopyConcat("copyConcat", copy_concat);

}  // namespace
}  // namespace kernelry::copy
