// normalizePass(problem): the dispatch of normalize.wgsl.jinja.
#include "core/arithmetic.h"
#include "normalize/problem.h"
#include "package/bind.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::normalize {
namespace {

// Longer rows would loop for longer than some drivers let a shader.
constexpr int64_t kMaxColumns = 1 << 23;

Value normalize_pass(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  if (p.columns > kMaxColumns)
    refuse("on WebGPU a row has at most {} elements, but these have {}", kMaxColumns, p.columns);
  const List& outputs = arguments.scope->find("outputs").as_list();
  // A softmax's rows follow the sequence's length, and one shader should serve them all.
  const bool softmax = p.kind == "softmax";
  const bool vectors = p.columns % 4 == 0 && p.step == 1 && !softmax;
  const int64_t lanes = p.columns > 2048 ? 256 : (softmax ? 32 : 64);
  const int64_t rows = std::max<int64_t>(128 / lanes, 1);
  // A short row stays in registers.
  const int64_t held = softmax || p.columns > 32 * lanes ? 0 : ceil_div(p.columns, 4 * lanes);
  Dict uniforms{{"rows", p.rows}, {"columns", p.columns}, {"step", p.step}, {"epsilon", p.epsilon}};
  Dict form{{"kind", p.kind}, {"vectors", vectors}, {"lanes", lanes}, {"rows", rows}, {"held", held}};
  List operands;
  const auto bind = [&](const char* name, const Value& tensor, bool as_vectors) {
    operands.emplace_back(Dict{{"name", name}, {"semantic", tensor["role"]}, {"width", as_vectors ? 4 : 1}});
  };
  bind("x", input_at(*arguments.scope, 0), vectors);
  bind("y", outputs.at(0), vectors);
  if (p.sum >= 0) bind("sum", outputs.at(p.sum), vectors);
  if (p.mean >= 0) bind("means", outputs.at(p.mean), false);
  if (p.inverse_deviation >= 0) bind("inverses", outputs.at(p.inverse_deviation), false);
  form.insert(form.end(), {{"sum", p.sum >= 0}, {"means", p.mean >= 0}, {"inverses", p.inverse_deviation >= 0}});
  Dict broadcasts;
  for (const auto& [name, input] :
       {std::pair("skip", &p.skip), {"bias", &p.bias}, {"scale", &p.scale}, {"shift", &p.shift}}) {
    if (!input->present()) continue;
    const bool aligned =
        vectors && input->column_strides == Strides{1} &&
        std::ranges::all_of(input->row_strides, [&](int64_t stride) { return stride % 4 == 0 || p.rows == 1; });
    bind(name, input_at(*arguments.scope, input->port), aligned);
    add_walk(uniforms, formatted("{}_row", name), input->rows, input->row_strides);
    add_walk(uniforms, formatted("{}_column", name), input->columns, input->column_strides);
    broadcasts.emplace_back(
        name, Dict{{"aligned", aligned}, {"rows", input->rows.rank()}, {"columns", input->columns.rank()}});
  }
  form.emplace_back("inputs", broadcasts);
  return Dict{{"operands", operands}, {"uniforms", uniforms}, {"form", form}, {"workgroups", ceil_div(p.rows, rows)}};
}

const ManifestFunction kNormalizePass("normalizePass", normalize_pass);

}  // namespace
}  // namespace kernelry::normalize
