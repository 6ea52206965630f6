// gatherProblem(data, indices, axis) and gatherNdProblem(data, indices, batchDims), with the "outputShape".
#include "gather/problem.h"

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::gather {
namespace {

Value gather_problem(const jinja::Arguments& a) {
  const Shape data = a[0]["shape"].as_shape();
  const Shape indices = a[1]["shape"].as_shape();
  const size_t axis = normal_axis(a[2].as_int(), data, "data");
  const Shape outer = axes_of(data, 0, axis);
  const Shape inner = axes_of(data, axis + 1, data.rank());
  const Problem problem{
      outer.count(),
      indices.count(),
      {data[axis]},
      inner.count(),
      false,
      formatted("indices holds {{}}, which is out of range: the axis {} of data has size {}", axis, data[axis])};
  return merged(problem.to_value(), Dict{{"outputShape", joined(joined(outer, indices), inner)}});
}

Value gather_nd_problem(const jinja::Arguments& a) {
  const Shape data = a[0]["shape"].as_shape();
  const Shape indices = a[1]["shape"].as_shape();
  const int64_t batch = a[2].as_int();
  if (batch < 0 || batch >= std::ssize(indices) || indices.back() < 1 || indices.back() > std::ssize(data) - batch ||
      axes_of(data, 0, batch) != axes_of(indices, 0, batch)) {
    refuse(
        "data is {} and indices is {}, but after {} batch axes that they share, the last size of indices must be "
        "from 1 to the number of axes that data has left",
        to_string(data), to_string(indices), batch);
  }
  const Shape sizes = axes_of(data, batch, batch + indices.back());
  const Shape inner = axes_of(data, batch + indices.back(), data.rank());
  const Problem problem{
      axes_of(data, 0, batch).count(),
      axes_of(indices, batch, indices.rank() - 1).count(),
      sizes,
      inner.count(),
      true,
      formatted("indices holds {{}}, which is out of range: the indexed axes of data are {}", to_string(sizes))};
  return merged(problem.to_value(), Dict{{"outputShape", joined(axes_of(indices, 0, indices.rank() - 1), inner)}});
}

const std::array kFunctions{ManifestFunction("gatherProblem", gather_problem),
                            ManifestFunction("gatherNdProblem", gather_nd_problem)};

}  // namespace

Value Problem::to_value() const {
  return Dict{{"outer", outer}, {"count", count},     {"sizes", sizes},
              {"inner", inner}, {"batched", batched}, {"fault", fault}};
}

Problem Problem::from_value(const Value& value) {
  return {value["outer"].as_int(), value["count"].as_int(),   value["sizes"].as_shape(),
          value["inner"].as_int(), value["batched"].truthy(), value["fault"].as_string()};
}

}  // namespace kernelry::gather
