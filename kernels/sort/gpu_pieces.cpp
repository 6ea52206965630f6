// topPasses(problem): the passes of top.wgsl.jinja. The first sorts tiles of each row, and each later one merges a few
// sorted runs into one. A run keeps only its k best.
#include "core/arithmetic.h"
#include "package/functions.h"
#include "package/stored_types.h"
#include "sort/problem.h"

namespace kernelry::sort {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kTile = 2 * kThreads;
// An entry searches each of the other runs, so more of them save passes but cost time.
constexpr int64_t kMergedRuns = 8;
constexpr int64_t kEntryWords = 4;

// With `results` the last pass writes TopK's outputs, and else entries like the others.
Value passes_of(const Problem& p, const Keys& keys, const Value& device, bool results) {
  constexpr std::array kBuffers{"ping", "pong"};
  std::array<int64_t, 2> words{};
  List passes;
  // How many of a row's elements a run stands for, before and after a pass.
  int64_t before = 0;
  auto span = ceil_power(std::clamp<int64_t>(p.length, 2, kTile));
  const auto runs = [&](int64_t size) { return ceil_div(p.length, size); };
  for (; before < p.length; before = span, span *= kMergedRuns) {
    const size_t turn = passes.size() % 2;
    const bool last = results && span >= p.length;
    List operands{Dict{{"name", "x"}, {"semantic", keys.name}, {"width", keys.width}}};
    if (before > 0)
      operands.emplace_back(Dict{{"name", "given"}, {"semantic", kBuffers.at(1 - turn)}, {"width", kEntryWords}});
    if (last) {
      operands.insert(operands.end(), {Dict{{"name", "values"}}, Dict{{"name", "indices"}}});
    } else {
      operands.emplace_back(
          Dict{{"name", "kept"}, {"semantic", kBuffers.at(turn)}, {"width", kEntryWords}, {"write", true}});
      words.at(turn) = std::max(words.at(turn), p.rows * runs(span) * std::min(span, p.k) * kEntryWords);
    }
    const int64_t given_span = before > 0 ? before : span;
    const int64_t total = p.rows * runs(given_span) * (before > 0 ? std::min(before, p.k) : span);
    const Dict uniforms{{"total", total},
                        {"rows", p.rows},
                        {"length", p.length},
                        {"inner", p.inner},
                        {"k", p.k},
                        {"span", given_span},
                        {"runs", runs(given_span)},
                        {"kept_runs", runs(span)},
                        {"kept_size", std::min(span, p.k)}};
    const Dict form{{"merges", before > 0},
                    {"last", last},
                    {"threads", kThreads},
                    {"merged", kMergedRuns},
                    {"largest", p.largest},
                    {"dtype", name_of(keys.dtype)},
                    {"scalar", wgsl_scalar(stored_dtype(keys.dtype, device))}};
    passes.emplace_back(Dict{{"operands", operands},
                             {"uniforms", uniforms},
                             {"workgroups", ceil_div(total, before > 0 ? kThreads : kTile)},
                             {"form", form}});
  }
  return Dict{
      {"passes", passes}, {"ping", words[0]}, {"pong", words[1]}, {"sorted", kBuffers.at(1 - passes.size() % 2)}};
}

const ManifestFunction kTopPasses("topPasses", [](const jinja::Arguments& a) {
  const DType dtype = dtype_named(a.scope->find("tensorDtypes")["x"].as_string());
  return passes_of(Problem::from_value(a[0]), {"x", dtype}, a.scope->find("device"), true);
});

}  // namespace

Value sort_passes(const Problem& problem, const Keys& keys, const Value& device) {
  return passes_of(problem, keys, device, false);
}

}  // namespace kernelry::sort
