#include "plan/grid.h"

#include <cmath>

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/text.h"

namespace kernelry {

std::array<uint32_t, 3> workgroup_grid(const Value& dispatch, const Value& device, bool full_rows) {
  const auto count = [&](const Value& given) {
    const int64_t whole = (given.is(Value::Kind::real) ? Value(std::ceil(given.as_real())) : merged(1, given)).as_int();
    if (whole < 0) fail("cannot dispatch {}", to_json(dispatch));
    return whole;
  };
  const int64_t limit = device["limits"]["maxComputeWorkgroupsPerDimension"].as_int();
  const Value threads = merged(dispatch["gridStride"], dispatch["threads"]);
  const int64_t size = threads.is_defined() ? count(dispatch["workgroupSize"].as_real()) : 1;
  if (size == 0 || dispatch.as_dict().empty()) fail("cannot dispatch {}", to_json(dispatch));
  std::array grid{count(merged(dispatch["x"], dispatch["workgroups"])), count(dispatch["y"]), count(dispatch["z"])};
  if (threads.is_defined()) grid[0] = ceil_div(count(threads), size);
  if (dispatch["gridStride"].is_defined()) grid[0] = std::min(grid[0], limit);
  if (grid[0] > limit && grid[1] == 1 && !dispatch["x"].is_defined()) {
    grid[1] = ceil_div(grid[0], limit);
    grid[0] = full_rows ? limit : ceil_div(grid[0], grid[1]);
  }
  if (std::ranges::max(grid) > limit) {
    refuse("the pass needs {} by {} by {} workgroups, but maxComputeWorkgroupsPerDimension is {}", grid[0], grid[1],
           grid[2], limit);
  }
  return {static_cast<uint32_t>(grid[0]), static_cast<uint32_t>(grid[1]), static_cast<uint32_t>(grid[2])};
}

}  // namespace kernelry
