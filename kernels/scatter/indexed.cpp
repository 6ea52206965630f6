// scatterElementsProblem(tensors, axis, reduction), scatterNdProblem(tensors, reduction), unpoolProblem(tensors, attrs,
// shape), and scatterFolds(problem): the passes of a reduction on WebGPU.
#include "scatter/indexed.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "package/bind.h"
#include "package/functions.h"
#include "scatter/window.h"
#include "sort/problem.h"

namespace kernelry::scatter {
namespace {

// Of fold.wgsl.jinja: each level's blocks are 2⁵ times as long as the last one's.
constexpr int64_t kLevelBits = 5;

Value checked_problem(const Indexed& problem, const Value& tensors, const Shape& updates) {
  const Layout data = layout_of(tensors["data"]);
  const Layout indices = layout_of(tensors["indices"]);
  if (const Shape given = tensors["updates"]["shape"].as_shape(); given != updates) {
    refuse("updates is {}, but must be {} for data {} and indices {}", to_string(given), to_string(updates),
           to_string(data.shape), to_string(indices.shape));
  }
  if (data.dtype == DType::boolean && problem.reduction == "mean") refuse("data is bool, which has no mean");
  return problem.to_value(indices.dtype, data.shape);
}

Value scatter_elements_problem(const jinja::Arguments& a) {
  const Layout data = layout_of(a[0]["data"]);
  const Shape indices = a[0]["indices"]["shape"].as_shape();
  const size_t axis = normal_axis(a[1].as_int(), data.shape, "data");
  Indexed problem{gather::Places::along_axis({data.dtype, data.shape}, indices, axis)};
  problem.outer = axes_of(indices, 0, axis).count();
  problem.length = indices[axis];
  problem.across = axes_of(indices, axis + 1, indices.rank()).count();
  problem.reduction = a[2].as_string();
  return checked_problem(problem, a[0], indices);
}

Value scatter_nd_problem(const jinja::Arguments& a) {
  const Shape data = a[0]["data"]["shape"].as_shape();
  const Shape indices = a[0]["indices"]["shape"].as_shape();
  if (indices.rank() == 0 || indices.back() > std::ssize(data)) {
    refuse("data is {} and indices is {}, whose last size must be at most the rank of data", to_string(data),
           to_string(indices));
  }
  const Shape tuples = axes_of(indices, 0, indices.rank() - 1);
  const Shape sizes = axes_of(data, 0, indices.back());
  const Shape inner = axes_of(data, sizes.rank(), data.rank());
  const std::string fault =
      formatted("indices holds {{}}, which is out of range: the indexed axes of data are {}", to_string(sizes));
  const Indexed problem{gather::Places{{tuples.count()}, {0}, sizes, dense_strides(sizes), true, fault},
                        1,
                        tuples.count(),
                        1,
                        inner.count(),
                        a[1].as_string()};
  return checked_problem(problem, a[0], joined(tuples, inner));
}

Value unpool_problem(const jinja::Arguments& a) {
  const Shape x = a[0]["X"]["shape"].as_shape();
  if (x.rank() < 2 || a[0]["I"]["shape"].as_shape() != x)
    refuse("X is {} and I is {}, but they must be one [N, C, ...]", to_string(x), to_json(a[0]["I"]["shape"]));
  const size_t rank = x.rank() - 2;
  const std::vector<int64_t> kernel = window_numbers(a[1]["kernel_shape"], "kernel_shape", rank, 1);
  const std::vector<int64_t> strides = window_numbers(a[1]["strides"], "strides", rank, 1);
  const std::vector<int64_t> pads = window_numbers(a[1]["pads"], "pads", 2 * rank, 0);
  Shape y = x;
  for (size_t i = 0; i < rank; ++i) {
    const int64_t reach = checked_add(checked_multiply(x[2 + i] - 1, strides[i]), kernel[i]);
    y[2 + i] = checked_add(reach, -checked_add(pads[i], pads[rank + i]));
  }
  if (!a[2].is(Value::Kind::null)) y = a[2].as_shape();
  if (y.rank() != x.rank()) refuse("output_shape is {}, but X is {}", to_string(y), to_string(x));
  const std::string fault = formatted("I holds {{}}, which is out of range: the output is {}", to_string(y));
  const Indexed problem{
      gather::Places{{x.count()}, {0}, {y.count()}, {1}, false, fault}, 1, x.count(), 1, 1, "none", true};
  return problem.to_value(DType::int64, y);
}

Value scatter_folds(const jinja::Arguments& a) {
  const Indexed p = Indexed::from_value(a[0]);
  const DType dtype = layout_of(a.scope->find("tensors")["data"]).dtype;
  const bool exact = p.reduction == "mean" && !is_float(dtype);
  const int64_t width = p.inner % 4 == 0 && size_of(dtype) < 8 && !exact ? 4 : 1;
  const int64_t words = exact || width == 4 ? 4 : ceil_div(static_cast<int64_t>(size_of(dtype)), 4);
  const int64_t inner = p.inner / width;
  int64_t top = 0;
  while (p.length > int64_t{1} << (kLevelBits * (top + 1))) ++top;
  List folds;
  int64_t partials = 0;
  for (int64_t level = 1; level <= top + 1; ++level) {
    const bool last = level > top;
    const int64_t blocks = last ? p.count() : ceil_div(p.count(), int64_t{1} << (kLevelBits * level));
    if (!last) partials += blocks * inner * words;
    const Dict uniforms{{"total", blocks * inner}, {"count", p.count()}, {"length", p.length},
                        {"across", p.across},      {"inner", inner},     {"level", std::min(level, top)}};
    folds.emplace_back(Dict{{"last", last}, {"uniforms", uniforms}});
  }
  const Value sorting = sort::sort_passes({p.outer * p.across, p.length, p.across, p.length}, {"places", DType::uint32},
                                          a.scope->find("device"));
  return merged(sorting, Dict{{"folds", folds}, {"partials", partials}, {"width", width}, {"words", words}});
}

const std::array kIndexedFunctions{ManifestFunction("scatterElementsProblem", scatter_elements_problem),
                                   ManifestFunction("scatterNdProblem", scatter_nd_problem),
                                   ManifestFunction("unpoolProblem", unpool_problem),
                                   ManifestFunction("scatterFolds", scatter_folds)};

}  // namespace

Value Indexed::to_value(DType indices, const Shape& output) const {
  // No kernel runs for an empty output, so none would notice.
  if (count() > 0 && places.sizes.count() == 0) refuse("the output is {}, so no index is in range", to_string(output));
  return Dict{{"places", places.to_value(indices)},
              {"outer", outer},
              {"length", length},
              {"across", across},
              {"inner", inner},
              {"count", count()},
              {"rows", output.count() / std::max<int64_t>(inner, 1)},
              {"reduction", reduction},
              {"zeros", zeros},
              {"outputShape", output}};
}

Indexed Indexed::from_value(const Value& value) {
  return {gather::Places::from_value(value["places"]),
          value["outer"].as_int(),
          value["length"].as_int(),
          value["across"].as_int(),
          value["inner"].as_int(),
          value["reduction"].as_string(),
          value["zeros"].truthy()};
}

}  // namespace kernelry::scatter
