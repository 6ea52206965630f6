// normalizePass(problem): the dispatches of normalize.wgsl.jinja.
#include "core/arithmetic.h"
#include "normalize/problem.h"
#include "package/bind.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::normalize {
namespace {

// How a workgroup takes its rows.
struct Tile {
  int64_t lanes = 0;  // the invocations that share a row
  int64_t rows = 0;
  int64_t held = 0;  // the quads that each keeps in registers
  bool vectors = false;
};

Tile tile_of_fours(const Problem& p) {
  constexpr int64_t kThreads = 256;
  // A softmax also keeps its powers, so it takes fewer rows.
  const int64_t lanes = std::min<int64_t>(ceil_power(ceil_div(p.columns, 8)), p.is_norm() ? 32 : 64);
  return {lanes, kThreads / lanes, ceil_div(p.columns, lanes), true};
}

Tile tile_of_parts(const Problem& p) { return {128, 1, 8, p.columns % 4 == 0}; }

Tile tile_for(const Problem& p) {
  // A softmax's rows follow the sequence's length, so one shader serves them all unless the call is large.
  const bool large = p.rows * p.columns >= 1 << 20;
  const bool fitted = p.is_norm() || large;
  const int64_t quads = ceil_div(p.columns, 4);
  Tile tile{p.columns > 2048 ? 256 : (fitted ? 64 : 32)};
  if (p.step > 1) {
    tile.lanes = large ? std::min<int64_t>(ceil_power(ceil_div(quads, 4)), 8) : 8;
  } else if (large && p.columns <= 512) {
    tile.lanes = ceil_power(std::max(std::min<int64_t>(quads, 8), ceil_div(quads, 4)));
  }
  tile.rows = p.step > 1 ? 256 / tile.lanes : std::max<int64_t>(128 / tile.lanes, 1);
  tile.held = fitted && quads <= 8 * tile.lanes ? ceil_div(quads, tile.lanes) : 0;
  tile.vectors = fitted && p.columns % 4 == 0 && p.step == 1;
  return tile;
}

Value normalize_pass(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  const List& outputs = arguments.scope->find("outputs").as_list();
  const bool fours = arguments[0]["inFours"].truthy();
  const bool in_parts = arguments[0]["inParts"].truthy();
  const Tile tile = fours ? tile_of_fours(p) : (in_parts ? tile_of_parts(p) : tile_for(p));
  const int64_t rows = p.rows / (fours ? 4 : 1);
  const int64_t parts = in_parts ? ceil_div(p.columns, 4 * tile.held * tile.lanes) : 1;
  const bool vectors = tile.vectors;
  Dict uniforms{{"rows", rows}, {"columns", p.columns}, {"step", p.step / (fours ? 4 : 1)}, {"epsilon", p.epsilon}};
  Dict form{{"kind", arguments[0]["kind"]}, {"activation", p.activation}, {"vectors", vectors}, {"across", p.step > 1},
            {"lanes", tile.lanes},          {"rows", tile.rows},          {"held", tile.held},  {"fours", fours}};
  if (in_parts) uniforms.emplace_back("parts", parts);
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
  form.emplace_back("wideSum", p.sum >= 0 && outputs.at(p.sum)["dtype"] == "float32");
  Dict broadcasts;
  for (const auto& [name, input] :
       {std::pair("skip", &p.skip), {"bias", &p.bias}, {"scale", &p.scale}, {"shift", &p.shift}, {"gate", &p.gate}}) {
    if (!input->present()) continue;
    const bool aligned =
        vectors && input->column_strides == Strides{1} &&
        std::ranges::all_of(input->row_strides, [&](int64_t stride) { return stride % 4 == 0 || p.rows == 1; });
    // That of an image's channel serves a whole vector.
    const bool repeated = vectors && input->column_strides.back() == 0 && input->columns.back() % 4 == 0;
    bind(name, input_at(*arguments.scope, input->port), aligned);
    add_walk(uniforms, formatted("{}_row", name), input->rows, input->row_strides);
    add_walk(uniforms, formatted("{}_column", name), input->columns, input->column_strides);
    broadcasts.emplace_back(name, Dict{{"aligned", aligned},
                                       {"repeated", repeated},
                                       {"rows", input->rows.rank()},
                                       {"columns", input->columns.rank()}});
  }
  form.emplace_back("inputs", broadcasts);
  return Dict{{"operands", operands},
              {"uniforms", uniforms},
              {"form", form},
              {"workgroups", ceil_div(rows, tile.rows) * parts},
              {"stages", in_parts ? List{"measure", "finish"} : List{"whole"}},
              {"partials", in_parts ? 2 * p.rows * parts : 0}};
}

const ManifestFunction kNormalizePass("normalizePass", normalize_pass);

}  // namespace
}  // namespace kernelry::normalize
