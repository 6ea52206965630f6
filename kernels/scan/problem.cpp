// scanProblem(tensor, axis, op, attrs), and scanPasses(problem): the dispatches of scan.wgsl.jinja.
#include "scan/problem.h"

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "package/functions.h"

namespace kernelry::scan {
namespace {

constexpr int64_t kThreads = 256;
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

Value scan_passes(const jinja::Arguments& a) {
  const Problem p = Problem::from_value(a[0]);
  const Value& scalar = a.scope->find("result")["scalar"];
  const bool narrow = scalar != "vec2u";
  const bool along = narrow && p.inner == 1 && p.length % 4 == 0;
  const int64_t width = !along ? 1 : (scalar == "f16" && p.length % 8 == 0 ? 8 : 4);
  // Of one invocation in one tile. Along the memory, neighbours' loads should follow one another closely.
  const int64_t steps = along && scalar != "f16" ? 4 : 8;
  // Four neighbouring lines then count as one. A product of reals has no vectors.
  const bool across = narrow && p.inner % 4 == 0 && p.op != Op::product;
  const int64_t inner = p.inner / (across ? 4 : 1);
  const int64_t lines = p.outer * inner;
  const int64_t fewest = across ? 4 : 16;
  const int64_t neighbours =
      std::min(ceil_power(inner), std::clamp<int64_t>(ceil_power(lines / (4 * kEnoughGroups)), fewest, 32));
  const int64_t depth = std::min(ceil_power(ceil_div(p.length, steps)), kThreads / neighbours);
  const int64_t lanes = kThreads / depth;
  const int64_t groups = ceil_div(lines, lanes);
  const int64_t tiles = ceil_div(p.length, depth * steps);
  // Each part first combines the totals of those before it, which must stay a short loop.
  const int64_t most_parts = std::min(4 * kEnoughGroups / groups, 32 * depth);
  const int64_t turns = groups >= kEnoughGroups || tiles <= 4 ? tiles : ceil_div(tiles, most_parts);
  const int64_t parts = ceil_div(tiles, turns);
  const Dict uniforms{{"lines", lines},
                      {"length", p.length},
                      {"inner", inner},
                      {"depth", depth},
                      {"depth_step", inner == 1 ? 1 : lanes},
                      {"lane_step", inner == 1 ? depth : 1},
                      {"turns", turns},
                      {"parts", parts},
                      {"reverse", int64_t{p.reverse}},
                      {"exclusive", int64_t{p.exclusive}}};
  return Dict{{"uniforms", uniforms},
              {"workgroups", groups * parts},
              {"totals", parts > 1 ? lines * parts : 1},
              {"along", width},
              {"ahead", along && parts > 1},
              {"across", across ? 4 : 1},
              {"steps", steps},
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
