// uniqueRounds(slices, sorted): how WebGPU brings equal slices together, with no loop over a slice. The first round
// sorts a row of keys for each element of a slice. Each later one sorts half as many, whose keys are pairs of ranks.
#include "core/arithmetic.h"
#include "package/bind.h"
#include "package/functions.h"
#include "select/marks.h"
#include "sort/problem.h"

namespace kernelry::select {
namespace {

Value unique_rounds(const jinja::Arguments& a) {
  const Slices p = Slices::from_value(a[0]);
  List rounds;
  int64_t ping = 4;
  int64_t pong = 4;
  int64_t keys = 2;
  Value sorted = "ping";
  // `stage` is what ranks.wgsl.jinja first makes the keys of, unless they are the input.
  const auto add_round = [&](const char* stage, int64_t given_rows) {
    const bool input = stage == std::string_view("input");
    const int64_t rows = input ? given_rows : ceil_div(given_rows, 2);
    const sort::Keys source =
        input ? sort::Keys{"x", layout_of(a.scope->find("tensors")["x"]).dtype} : sort::Keys{"keys", DType::uint64, 2};
    const Value plan =
        sort::sort_passes({rows, p.length, input ? p.inner : 1, p.length, false}, source, a.scope->find("device"));
    rounds.emplace_back(Dict{{"stage", stage},
                             {"given", sorted},
                             {"uniforms", Dict{{"rows", given_rows}, {"length", p.length}}},
                             {"passes", plan["passes"]}});
    ping = std::max(ping, plan["ping"].as_int());
    pong = std::max(pong, plan["pong"].as_int());
    if (!input) keys = std::max(keys, 2 * rows * p.length);
    sorted = plan["sorted"];
  };
  if (const int64_t width = p.outer * p.inner; p.length > 0) {
    add_round(width > 0 ? "input" : "nothing", std::max<int64_t>(width, 1));
    for (int64_t rows = width; rows > 1; rows = ceil_div(rows, 2)) add_round("ranks", rows);
    if (!a[1].truthy()) add_round("firsts", 1);
  }
  return Dict{{"rounds", rounds}, {"ping", ping}, {"pong", pong}, {"keys", keys}, {"sorted", sorted}};
}

const ManifestFunction kUniqueRounds("uniqueRounds", unique_rounds);

}  // namespace
}  // namespace kernelry::select
