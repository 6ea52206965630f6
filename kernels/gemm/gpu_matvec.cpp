// gemmMatvecTile(problem, tunables): the shape of matvec.wgsl.jinja's workgroups. A tunable of 0 is chosen here.
#include <bit>

#include "core/text.h"
#include "gemm/gpu_access.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

// The shader adds the slices into eight.
constexpr int64_t kMinSlices = 8;

int64_t floor_power(int64_t value) {
  return static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(value, 1))));
}

Value matvec_tile(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  const Value& device = arguments.scope->find("device");
  const bool along_k = arguments[0]["bAlong"] == "k";
  const int64_t units =
      std::max<int64_t>(compute_units(arguments[1], device) / std::max<int64_t>(p.batch.count(), 1), 1);
  const auto tuned = [&](std::string_view name, int64_t chosen) {
    const int64_t given = arguments[1][name].as_int();
    if (given < 0 || given > 1024) fail("the tunable {} is {}, but must be 0 to 1024", name, given);
    return given > 0 ? given : chosen;
  };
  const int64_t rows = floor_power(2 * p.m - 1);

  // Along n, eight lanes read a cache line of float32, and sixteen do better if that leaves enough workgroups.
  // Along k the slices do, and one lane gives the most workgroups.
  const int64_t lanes = tuned("lanes", along_k ? 1 : (p.n >= 96 * units ? 16 : 8));
  // Enough invocations to fill the GPU, since loads in flight are what hides the latency; but each needs some k.
  const int64_t to_fill =
      along_k ? (rows <= 2 ? 256 : 128) : std::max<int64_t>(units * 4096 / std::max<int64_t>(p.n, 1), 32);
  const int64_t storage = device["limits"]["maxComputeWorkgroupStorageSize"].as_int();
  const int64_t allowed = std::min(max_threads(device), storage / (16 * rows)) / lanes;
  const int64_t slices = floor_power(tuned("slices", std::min({to_fill, allowed, std::max<int64_t>(p.k / 8, 32)})));
  if (slices < kMinSlices) fail("there must be at least {} slices", kMinSlices);

  // A second pass pays only when most of the GPU would stand idle for long.
  const int64_t parts =
      tuned("parts", std::clamp<int64_t>(p.k * lanes / 8192, 1, std::max<int64_t>(units / (p.n / (4 * lanes) + 1), 1)));
  const int64_t steps = p.k / parts / (4 * slices);
  const int64_t unroll = tuned("unroll", floor_power(std::min<int64_t>(steps, rows == 8 && !along_k ? 8 : 4)));
  return Dict{{"m", rows}, {"n", 4 * lanes}, {"k", 4 * slices}, {"unroll", unroll}, {"parts", parts}};
}

const ManifestFunction kGemmMatvecTile("gemmMatvecTile", matvec_tile);

}  // namespace
}  // namespace kernelry::gemm
