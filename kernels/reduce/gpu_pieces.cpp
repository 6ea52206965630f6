// reducePasses(problem): the passes of reduce.wgsl.jinja. A long sum is cut into parts, which a second pass adds.
#include "core/arithmetic.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"
#include "reduce/problem.h"

namespace kernelry::reduce {
namespace {

constexpr int64_t kThreads = 128;
// The terms of one invocation: enough to hide its start, and few enough for float32.
constexpr int64_t kTerms = 128;

// The outputs that a workgroup computes side by side.
int64_t lanes_for(const Problem& p) { return p.across() || p.summed.shape.count() <= 16 ? 32 : 2; }

Value pass_of(const Problem& p, int64_t parts, const std::string& from, const std::string& to) {
  const int64_t outputs = p.kept.shape.count();
  const int64_t terms = p.summed.shape.count();
  const int64_t groups = ceil_div(outputs, lanes_for(p));
  Dict uniforms{{"outputs", outputs}, {"terms", terms}, {"part_terms", ceil_div(terms, parts)},
                {"groups", groups},   {"parts", parts}, {"scale", parts > 1 ? 1.0 : p.scale}};
  add_walk(uniforms, "kept", p.kept.shape, p.kept.strides);
  add_walk(uniforms, "summed", p.summed.shape, p.summed.strides);
  return Dict{{"operands",
               List{Dict{{"name", "x"}, {"semantic", from}}, Dict{{"name", "y"}, {"semantic", to}, {"write", true}}}},
              {"uniforms", uniforms},
              {"workgroups", groups * parts},
              {"form", Dict{{"lanes", lanes_for(p)},
                            {"slices", kThreads / lanes_for(p)},
                            {"across", p.across()},
                            {"last", parts == 1},
                            {"kept", p.kept.shape.rank()},
                            {"summed", p.summed.shape.rank()}}}};
}

Value reduce_passes(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  const std::string x = arguments.scope->find("inputs").as_list().at(0)["role"].as_string();
  const std::string y = arguments.scope->find("outputs").as_list().at(0)["role"].as_string();
  const int64_t parts = ceil_div(p.summed.shape.count(), kThreads / lanes_for(p) * kTerms);
  if (parts <= 1) return Dict{{"passes", List{pass_of(p, 1, x, y)}}, {"partials", 0}};
  const int64_t outputs = p.kept.shape.count();
  const Problem second{{{outputs}, {parts}}, {{parts}, {1}}, p.scale};
  return Dict{{"passes", List{pass_of(p, parts, x, "partials"), pass_of(second, 1, "partials", y)}},
              {"partials", outputs * parts}};
}

const ManifestFunction kReducePasses("reducePasses", reduce_passes);

}  // namespace
}  // namespace kernelry::reduce
