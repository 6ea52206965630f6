// attentionPass(problem, tunables): the dispatch of attention.wgsl.jinja.
#include "attention/problem.h"
#include "attention/tiling.h"
#include "gemm/gpu_access.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::attention {
namespace {

Block whole(const gemm::Problem& p) { return {Shape::filled(p.space().rank(), 0), p.space()}; }

Value attention_pass(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  const jinja::Scope& scope = *arguments.scope;
  const Tiling tiling(p.scores.batch.count(), p.scores.m, p.mix.n, 0, arguments[1], scope.find("device"));
  gemm::Pass pass;
  pass.uniforms = {{"keys", p.scores.n}, {"depth", p.scores.k}, {"columns", p.mix.n}, {"scale", p.scores.alpha}};
  tiling.add_uniforms(pass.uniforms);
  pass.add_factor("q", input_at(scope, 0), p.scores.a, whole(p.scores), gemm::kM, "m");
  pass.add_factor("kt", input_at(scope, 1), p.scores.b, whole(p.scores), gemm::kN, "keys");
  pass.add_factor("v", input_at(scope, 2), p.mix.b, whole(p.mix), gemm::kN, "columns");
  // Not as vectors, so that one shader serves every number of keys.
  if (p.scores.has_c) pass.add_rows("mask", input_at(scope, 3), p.scores.c, whole(p.scores), "keys", false);
  pass.add_rows("y", scope.find("outputs").as_list().at(0), p.mix.y, whole(p.mix), "columns");
  pass.facts.emplace_back("form", Dict{{"queries", tiling.queries}, {"zeroUndefined", p.zero_undefined}});
  return std::move(pass).to_value(tiling.workgroups());
}

const ManifestFunction kAttentionPass("attentionPass", attention_pass);

}  // namespace
}  // namespace kernelry::attention
