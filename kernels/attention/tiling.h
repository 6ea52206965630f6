// How attention.wgsl.jinja's workgroups cover the output.
#pragma once

#include "core/arithmetic.h"
#include "gemm/gpu_access.h"

namespace kernelry::attention {

struct Tiling {
  // A workgroup's keys in one step, and its columns of v. The shader relies on both.
  static constexpr int64_t kSide = 64;

  Tiling(int64_t matrices, int64_t rows, int64_t columns, const Value& tunables, const Value& device)
      : matrices(matrices), rows(rows), column_tiles(ceil_div(columns, kSide)) {
    // More queries share each key's load, if that leaves each compute unit a few workgroups. 64 gain nothing on an
    // H100.
    constexpr int64_t kStorageOf32 = 21 << 10;
    const bool fits = device["limits"]["maxComputeWorkgroupStorageSize"].as_int() >= kStorageOf32;
    if (!fits || rows <= 16 || workgroups() < 2 * gemm::compute_units(tunables, device)) queries = 16;
  }

  int64_t workgroups() const { return matrices * column_tiles * ceil_div(rows, queries); }

  void add_uniforms(Dict& uniforms) const {
    uniforms.insert(
        uniforms.end(),
        {{"m", rows}, {"row_tiles", ceil_div(rows, queries)}, {"column_tiles", column_tiles}, {"matrices", matrices}});
  }

  int64_t matrices;
  int64_t rows;
  int64_t column_tiles;
  int64_t queries = 32;  // of a workgroup
};

}  // namespace kernelry::attention
