// scanProblem(tensor, axis, op, attrs), and scanPasses(problem): the dispatches of scan.wgsl.jinja.
#include "scan/problem.h"

#include <bit>

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "package/functions.h"

namespace kernelry::scan {
namespace {

constexpr int64_t kThreads = 256;
constexpr int64_t kSteps = 8;  // of one invocation in one tile
// Fewer workgroups than this leave a large GPU idle, which costs more than reading the input twice.
constexpr int64_t kEnoughGroups = 256;

Value scan_problem(const jinja::Arguments& a) {
  const Shape x = a[0]["shape"].as_shape();
  if (a[1].as_list().size() != 1) refuse("axis is {}, but must be one number", to_json(a[1]));
  const size_t axis = normal_axis(a[1].as_list()[0].as_int(), x, "x");
  return Dict{{"op", a[2]},
              {"outer", axes_of(x, 0, axis).count()},
              {"length", x[axis]},
              {"inner", axes_of(x, axis + 1, x.rank()).count()},
              {"reverse", a[3]["reverse"].truthy()},
              {"exclusive", a[3]["exclusive"].truthy()}};
}

int64_t power_of_two_for(int64_t count) { return static_cast<int64_t>(std::bit_ceil<uint64_t>(count)); }

Value scan_passes(const jinja::Arguments& a) {
  const Problem p = Problem::from_value(a[0]);
  const int64_t lines = p.outer * p.inner;
  const int64_t neighbours = std::min<int64_t>(power_of_two_for(p.inner), lines >= 64 * kEnoughGroups ? 32 : 16);
  const int64_t depth = std::min(power_of_two_for(ceil_div(p.length, kSteps)), kThreads / neighbours);
  const int64_t lanes = kThreads / depth;
  const int64_t groups = ceil_div(lines, lanes);
  const int64_t tiles = ceil_div(p.length, depth * kSteps);
  // Each part first combines the totals of those before it, which must stay a short loop.
  const int64_t most_parts = std::min(4 * kEnoughGroups / groups, 32 * depth);
  const int64_t turns = groups >= kEnoughGroups || tiles <= 4 ? tiles : ceil_div(tiles, most_parts);
  const int64_t parts = ceil_div(tiles, turns);
  const Dict uniforms{{"lines", lines},
                      {"length", p.length},
                      {"inner", p.inner},
                      {"depth", depth},
                      {"depth_step", p.inner == 1 ? 1 : lanes},
                      {"lane_step", p.inner == 1 ? depth : 1},
                      {"turns", turns},
                      {"parts", parts},
                      {"reverse", int64_t{p.reverse}},
                      {"exclusive", int64_t{p.exclusive}}};
  const bool vectors = p.inner == 1 && p.length % 4 == 0 && a.scope->find("result")["scalar"] != "vec2u";
  return Dict{{"uniforms", uniforms},
              {"workgroups", groups * parts},
              {"totals", parts > 1 ? lines * parts : 1},
              {"width", vectors ? 4 : 1},
              {"stages", parts > 1 ? List{"total", "scan"} : List{"scan"}}};
}

const std::array kFunctions{ManifestFunction("scanProblem", scan_problem), ManifestFunction("scanPasses", scan_passes)};

}  // namespace

Problem Problem::from_value(const Value& value) {
  const Op op = value["op"] == "add" ? Op::sum : (value["op"] == "product" ? Op::product : Op::log_sum_exp);
  return {op,
          value["outer"].as_int(),
          value["length"].as_int(),
          value["inner"].as_int(),
          value["reverse"].truthy(),
          value["exclusive"].truthy()};
}

}  // namespace kernelry::scan
