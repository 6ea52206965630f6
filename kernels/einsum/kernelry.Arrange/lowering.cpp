// copyArrange(tensor, from, to): the copy family's problem for Arrange.
#include "copy/problem.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::einsum {
namespace {

Value copy_arrange(const jinja::Arguments& arguments) {
  const Shape given = arguments[0]["shape"].as_shape();
  const std::string& from = arguments[1].as_string();
  const std::string& to = arguments[2].as_string();
  const auto misfit = [&] { refuse("data is {}, which cannot go from '{}' to '{}'", to_string(given), from, to); };
  if (from.size() != given.rank()) misfit();
  map::Walk walk = map::walk_of(arguments[0]);
  Shape shape = Shape::filled(to.size(), 1);
  Strides strides = Strides::filled(to.size(), 0);
  for (size_t axis = 0; axis < from.size(); ++axis) {
    const size_t place = to.find(from[axis]);
    if (given[axis] != (place == std::string::npos ? 1 : given[from.find(from[axis])])) misfit();
    if (place == std::string::npos) continue;
    shape[place] = given[axis];
    strides[place] += walk.strides[axis];
  }
  walk.strides = strides;
  return copy::Problem(*arguments.scope).add_view(shape, walk).to_value();
}

const ManifestFunction kCopyArrange("copyArrange", copy_arrange);

}  // namespace
}  // namespace kernelry::einsum
