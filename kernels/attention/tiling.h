// How attention.wgsl.jinja's workgroups cover the output.
#pragma once

#include "core/arithmetic.h"
#include "gemm/gpu_access.h"

namespace kernelry::attention {

struct Tiling {
  // A workgroup's keys in one step, and its columns of v. The shader relies on both.
  static constexpr int64_t kSide = 64;
  static constexpr int64_t kMostParts = 8;

  // Several workgroups may share the `keys` that a query sees at most; 0 rules that out. Subgroup matrices have
  // `fixed` queries.
  Tiling(int64_t matrices, int64_t rows, int64_t columns, int64_t keys, const Value& tunables, const Value& device,
         const Value& fixed = {})
      : matrices(matrices), rows(rows), column_tiles(ceil_div(columns, kSide)) {
    if (fixed.is_defined()) queries = fixed.as_int();
    // Until they fill the GPU twice, the time is that of one workgroup's walk along its keys.
    const int64_t units = gemm::compute_units(tunables, device);
    if (keys > 0) {
      const int64_t guess =
          std::min((fixed.is_defined() ? 2 : 6) * units / std::max<int64_t>(workgroups(), 1), keys / (2 * kSide));
      const int64_t wanted = tunables["keyParts"].as_int() > 0 ? tunables["keyParts"].as_int() : guess;
      parts = floor_power(std::clamp<int64_t>(wanted, 1, kMostParts));
    }
    if (fixed.is_defined()) return;
    // More queries share each key's load, if that leaves each compute unit a few workgroups. 64 gain nothing on an
    // H100.
    constexpr int64_t kStorageOf32 = 21 << 10;
    const bool fits = device["limits"]["maxComputeWorkgroupStorageSize"].as_int() >= kStorageOf32;
    if (!fits || rows <= 16 || (parts == 1 && workgroups() < 2 * units)) queries = 16;
  }

  int64_t workgroups() const { return matrices * column_tiles * ceil_div(rows, queries) * parts; }

  void add_uniforms(Dict& uniforms) const {
    uniforms.insert(
        uniforms.end(),
        {{"m", rows}, {"row_tiles", ceil_div(rows, queries)}, {"column_tiles", column_tiles}, {"matrices", matrices}});
  }

  int64_t matrices;
  int64_t rows;
  int64_t column_tiles;
  int64_t queries = 32;  // of a workgroup
  int64_t parts = 1;     // the workgroups that share their keys
};

}  // namespace kernelry::attention
