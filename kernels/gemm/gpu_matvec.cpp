// gemmMatvecTile(problem, tunables): the shape of matvec.wgsl.jinja's workgroups. A tunable of 0 is chosen here.
#include "core/text.h"
#include "gemm/gpu_access.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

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
  const int64_t shuffle = shuffle_width(device);

  // In float16 the instructions count as well as the bytes, and loads of 16 bytes take fewer.
  const bool packs = stored_dtype(p.dtype, device) == DType::float16 && (along_k ? p.k : p.n) % 8 == 0;
  const int64_t width = tuned("loadWidth", packs && shuffle > 1 ? 8 : 4) >= 8 ? 8 : 4;
  const int64_t columns = along_k ? 4 : width;
  const int64_t depth = along_k ? width : 4;
  const int64_t sums = rows * columns / 4;

  // Along n, 32 columns are a cache line of float32, and 64 do better if that leaves enough workgroups. Along k the
  // slices read the lines, and lanes only let many rows of A be found in the cache.
  const int64_t lanes_along_k = rows == 8 && p.n >= 24 * units ? 4 : 1;
  const int64_t lanes = floor_power(tuned("lanes", along_k ? lanes_along_k : (p.n >= 56 * units ? 64 : 32) / columns));
  const int64_t tile_n = lanes * columns;
  // Enough invocations to fill the GPU, since loads in flight are what hides the latency; but each needs some k.
  const int64_t slices_along_k = rows == 8 ? 64 : (width == 8 ? (rows == 4 ? 64 : 128) : 256);
  const int64_t to_fill = along_k ? slices_along_k : (p.n <= units * tile_n ? 512 : 256) / lanes;
  const int64_t together = std::max<int64_t>(along_k ? shuffle : shuffle / lanes, 1);
  const int64_t storage = device["limits"]["maxComputeWorkgroupStorageSize"].as_int();
  const int64_t allowed =
      std::min(std::min<int64_t>(max_threads(device), 512) / lanes, storage / (16 * (sums * lanes + 1)) * together);
  const int64_t slices =
      floor_power(std::min(allowed, tuned("slices", std::min(to_fill, std::max<int64_t>(p.k / (2 * depth), 32)))));
  if (slices < sums) fail("there must be at least {} slices", sums);

  // A second pass pays only when most of the GPU would stand idle for long.
  const int64_t parts =
      tuned("parts", std::clamp<int64_t>(p.k * tile_n / 32768, 1, std::max<int64_t>(units / (p.n / tile_n + 1), 1)));
  const int64_t steps = p.k / parts / (depth * slices);
  // A second step in flight takes registers, which must not cost the GPU its invocations.
  const bool crowded =
      along_k ? rows >= 4 || width == 8 : sums >= 16 || (sums >= 8 && width == 8 && lanes * slices >= 512);
  const int64_t unroll = tuned("unroll", crowded || steps < 2 ? 1 : 2);
  return Dict{{"m", rows},       {"n", tile_n},     {"k", depth * slices}, {"threadN", columns}, {"threadK", depth},
              {"widthA", depth}, {"widthB", width}, {"unroll", unroll},    {"shuffle", shuffle}, {"parts", parts}};
}

const ManifestFunction kGemmMatvecTile("gemmMatvecTile", matvec_tile);

}  // namespace
}  // namespace kernelry::gemm
