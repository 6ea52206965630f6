// recurrencePlan(problem): the "rows" of a workgroup of step.wgsl.jinja, the number of "workgroups", and as "pieces"
// the uniforms of each dispatch, which takes some turns. A turn is one product with R.
#include "core/arithmetic.h"
#include "core/json.h"
#include "package/functions.h"
#include "recurrent/problem.h"

namespace kernelry::recurrent {
namespace {

constexpr int64_t kThreads = 256;
// Up to this many units one workgroup has them all, so that a barrier parts the turns, and not a dispatch.
constexpr int64_t kMaxResidentUnits = kThreads;
constexpr int64_t kSharedUnits = 16;
// Rows share the loads of R once there are workgroups to spare.
constexpr int64_t kSharedRows = 4;
constexpr int64_t kPlentyOfWorkgroups = 512;
// Drivers cut off shaders that loop too long.
constexpr int64_t kMaxIterations = 1 << 15;

Value recurrence_plan(const jinja::Arguments& a) {
  const auto p = from_fields<Problem>(a[0]);
  const bool resident = p.hidden <= kMaxResidentUnits;
  const auto units = resident ? ceil_power(std::max(p.hidden, kSharedUnits)) : kSharedUnits;
  const int64_t across = p.directions * ceil_div(p.hidden, units);
  const int64_t rows = !resident && p.batch >= kSharedRows && across * p.batch >= kPlentyOfWorkgroups ? kSharedRows : 1;
  const int64_t slices = kThreads / units;
  Dict uniforms = to_fields(p);
  uniforms.emplace_back("units", units);
  const Activations activations = activations_of(a[0]);
  for (size_t i = 0; i < 6; ++i) {
    uniforms.emplace_back(formatted("alpha{}", i), activations.at(i / 3).at(i % 3).alpha);
    uniforms.emplace_back(formatted("beta{}", i), activations.at(i / 3).at(i % 3).beta);
  }
  // Even without a step the final states must be written.
  const int64_t total = std::max<int64_t>(p.steps * p.phases, 1);
  const int64_t most = resident ? kMaxIterations / (p.hidden / slices + slices + 8) : 1;
  List pieces;
  for (int64_t first = 0; first < total; first += most)
    pieces.push_back(merged(uniforms, Dict{{"first", first}, {"end", std::min(first + most, total)}}));
  return Dict{{"rows", rows}, {"workgroups", across * ceil_div(p.batch, rows)}, {"pieces", pieces}};
}

const ManifestFunction kRecurrencePlan("recurrencePlan", recurrence_plan);

}  // namespace
}  // namespace kernelry::recurrent
