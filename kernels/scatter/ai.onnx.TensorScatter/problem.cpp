#include "scatter/ai.onnx.TensorScatter/problem.h"

#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::scatter {
namespace {

Value scatter_problem(const jinja::Arguments& a) {
  const Shape cache = a[0]["past_cache"]["shape"].as_shape();
  Layout update = layout_of(a[0]["update"]);
  const size_t axis = normal_axis(a[1]["axis"].as_int(), cache, "past_cache");
  if (axis == 0) refuse("the axis is the first of past_cache, {}, which is the batch", to_string(cache));
  Shape expected = cache;
  if (update.shape.rank() == cache.rank()) expected[axis] = std::min(update.shape[axis], cache[axis]);
  if (update.shape != expected) {
    refuse("past_cache is {} and update is {}, which may only be shorter along the axis {}", to_string(cache),
           to_string(update.shape), axis);
  }
  if (const Value& given = a[0]["write_indices"]["shape"]; given.is_defined() && given.as_shape() != Shape{cache[0]})
    refuse("write_indices is {}, but the batch is {}", to_string(given.as_shape()), cache[0]);

  const bool circular = a[1]["mode"] == "circular";
  const Dict sizes{{"batch", cache[0]},
                   {"outer", axes_of(cache, 1, axis).count()},
                   {"count", expected[axis]},
                   {"capacity", cache[axis]},
                   {"inner", axes_of(cache, axis + 1, cache.rank()).count()}};
  Dict uniforms = sizes;
  uniforms.emplace_back("total", expected.count());
  merge_axes(update.shape, {&update.strides, 1});
  add_walk(uniforms, "update", update.shape, update.strides);
  return Dict{
      {"sizes", sizes},
      {"circular", circular},
      {"uniforms", uniforms},
      {"updateRank", update.shape.rank()},
      {"fault", formatted("write_indices holds {{}}, which is out of range: the update has {} rows and the cache {}",
                          expected[axis], cache[axis])}};
}

const ManifestFunction kScatterProblem("scatterProblem", scatter_problem);

}  // namespace

Problem Problem::from_value(const Value& value) {
  const Value& sizes = value["sizes"];
  return {sizes["batch"].as_int(), sizes["outer"].as_int(),    sizes["count"].as_int(),   sizes["capacity"].as_int(),
          sizes["inner"].as_int(), value["circular"].truthy(), value["fault"].as_string()};
}

}  // namespace kernelry::scatter
