// How on_matrices.wgsl.jinja's subgroups share a workgroup's products.
#pragma once

#include "attention/heads.h"
#include "attention/tiling.h"
#include "gemm/gpu_fragment.h"

namespace kernelry::attention {

// Members of the shader's `form`. Empty if the problem or the device does not suit it.
inline Dict matrix_form(const HeadsProblem& p, const Value& device) {
  constexpr int64_t kQueries = 32;
  constexpr int64_t kSide = Tiling::kSide;
  const gemm::Fragment f(device);
  if (f.m == 0 || f.n > kQueries || f.k > kSide || p.starts || p.pages || p.latent || p.columns == 0) return {};
  for (const Rows& x : {p.q, p.k, p.v}) {
    if ((x.offset | x.batch | x.head | x.row | p.depth | p.columns) % 8 != 0) return {};
  }
  // A strip of queries has four invocations for each, whose subgroups divide the keys among them.
  const int64_t lines = kSide * device["adapterInfo"]["subgroupMaxSize"].as_int() / (4 * f.n);
  const int64_t depth = round_up(std::max<int64_t>(p.depth, 1), f.k);
  const int64_t pitch = std::max(depth, kSide) / 8 | 1;
  const int64_t vectors = kSide * (pitch + kQueries / 4 + 2) + (kSide + 16) * (kQueries / 4 + 1);
  if (lines < f.m || lines > kSide || 16 * vectors > device["limits"]["maxComputeWorkgroupStorageSize"].as_int())
    return {};
  return {{"queries", kQueries}, {"fragment", f.to_value()}, {"lines", lines}, {"depth", depth}, {"pitch", pitch}};
}

}  // namespace kernelry::attention
