#include "quantize/linear.h"

#include "core/arithmetic.h"
#include "core/strided.h"
#include "package/functions.h"

namespace kernelry::quantize {
namespace {

Value linear_problem(const jinja::Arguments& a) {
  const Shape x = a[0]["shape"].as_shape();
  const Shape scale = a[1]["shape"].as_shape();
  const std::string& name = a[1]["key"].as_string();
  const int64_t block = a[3]["block_size"].as_int();
  const auto single = [](const Shape& shape) { return shape.rank() <= 1 && shape.count() == 1; };
  if (a[2].is(Value::Kind::dict)) {
    const Shape zero = a[2]["shape"].as_shape();
    if (zero != scale && !(single(zero) && single(scale))) {
      refuse("{} is {} and {} is {}, but they must have one shape", name, to_string(scale), a[2]["key"].as_string(),
             to_string(zero));
    }
  }
  if (block < 0) refuse("block_size is {}, but must not be negative", block);
  if (single(scale) && block == 0)
    return Dict{{"shape", Shape{1, 1, x.count()}}, {"steps", Shape{0, 0, 0}}, {"block", 1}};

  const size_t axis = normal_axis(a[3]["axis"].as_int(), x, "x");
  const int64_t inner = axes_of(x, axis + 1, x.rank()).count();
  Shape expected = block > 0 ? x : Shape{x[axis]};
  if (block > 0) expected[axis] = ceil_div(x[axis], block);
  if (scale != expected) {
    refuse("{} is {}, but with x {}, axis {} and block_size {} it must be {}", name, to_string(scale), to_string(x),
           axis, block, to_string(expected));
  }
  return Dict{{"shape", Shape{axes_of(x, 0, axis).count(), x[axis], inner}},
              {"steps", block > 0 ? Shape{expected[axis] * inner, inner, 1} : Shape{0, 1, 0}},
              {"block", std::max<int64_t>(std::min(block, x[axis]), 1)}};
}

const ManifestFunction kLinearProblem("linearProblem", linear_problem);

}  // namespace

Linear Linear::from_value(const Value& value) {
  return {value["shape"].as_shape(), value["steps"].as_shape(), value["block"].as_int()};
}

}  // namespace kernelry::quantize
