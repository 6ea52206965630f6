#include "sort/problem.h"

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::sort {
namespace {

Value top_problem(const jinja::Arguments& a) {
  const Shape x = a[0]["shape"].as_shape();
  const size_t axis = normal_axis(a[1].as_int(), x, "x");
  if (a[2].as_list().size() != 1) refuse("k is {}, but must be one number", to_json(a[2]));
  const int64_t k = a[2].as_list()[0].as_int();
  if (k < 0 || k > x[axis]) refuse("k is {}, but the axis {} of x has size {}", k, axis, x[axis]);
  Shape output = x;
  output[axis] = k;
  const int64_t inner = axes_of(x, axis + 1, x.rank()).count();
  return Dict{{"rows", axes_of(x, 0, axis).count() * inner},
              {"length", x[axis]},
              {"inner", inner},
              {"k", k},
              {"largest", a[3].truthy()},
              {"outputShape", output}};
}

const ManifestFunction kTopProblem("topProblem", top_problem);

}  // namespace

Problem Problem::from_value(const Value& value) {
  return {value["rows"].as_int(), value["length"].as_int(), value["inner"].as_int(), value["k"].as_int(),
          value["largest"].truthy()};
}

}  // namespace kernelry::sort
