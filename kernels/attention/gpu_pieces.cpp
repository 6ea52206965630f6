// attentionPass(problem, tunables): the dispatch of attention.wgsl.jinja.
#include "attention/problem.h"
#include "core/arithmetic.h"
#include "gemm/gpu_access.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

// A workgroup's keys in one step, and its columns of v. The shader relies on both.
constexpr int64_t kSide = 64;

// More queries share each key's load, if that leaves each compute unit a few workgroups. 64 gain nothing on an H100.
int64_t queries_for(const Problem& p, const Value& tunables, const Value& device) {
  constexpr int64_t kStorageOf32 = 21 << 10;
  const int64_t workgroups = p.scores.batch.count() * ceil_div(p.mix.n, kSide) * ceil_div(p.scores.m, 32);
  const bool fits = device["limits"]["maxComputeWorkgroupStorageSize"].as_int() >= kStorageOf32;
  return fits && p.scores.m > 16 && workgroups >= 2 * gemm::compute_units(tunables, device) ? 32 : 16;
}

Block whole(const gemm::Problem& p) { return {Shape::filled(p.space().rank(), 0), p.space()}; }

Value attention_pass(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  const jinja::Scope& scope = *arguments.scope;
  const int64_t queries = queries_for(p, arguments[1], scope.find("device"));
  const int64_t row_tiles = ceil_div(p.scores.m, queries);
  const int64_t column_tiles = ceil_div(p.mix.n, kSide);
  gemm::Pass pass;
  pass.uniforms = {{"m", p.scores.m},
                   {"keys", p.scores.n},
                   {"depth", p.scores.k},
                   {"columns", p.mix.n},
                   {"scale", p.scores.alpha},
                   {"row_tiles", row_tiles},
                   {"column_tiles", column_tiles},
                   {"matrices", p.scores.batch.count()}};
  pass.add_factor("q", input_at(scope, 0), p.scores.a, whole(p.scores), gemm::kM, "m");
  pass.add_factor("kt", input_at(scope, 1), p.scores.b, whole(p.scores), gemm::kN, "keys");
  pass.add_factor("v", input_at(scope, 2), p.mix.b, whole(p.mix), gemm::kN, "columns");
  // Not as vectors, so that one shader serves every number of keys.
  if (p.scores.has_c) pass.add_rows("mask", input_at(scope, 3), p.scores.c, whole(p.scores), "keys", false);
  pass.add_rows("y", scope.find("outputs").as_list().at(0), p.mix.y, whole(p.mix), "columns");
  pass.facts.emplace_back("form", Dict{{"queries", queries}, {"zeroUndefined", p.zero_undefined}});
  return std::move(pass).to_value(row_tiles * column_tiles * p.scores.batch.count());
}

const ManifestFunction kAttentionPass("attentionPass", attention_pass);

}  // namespace
}  // namespace kernelry::attention
