// nbitsMatvecTile(problem, tunables): the shape of nbits_matvec.wgsl.jinja's workgroups. A tunable of 0 is chosen here.
#include <numeric>

#include "core/text.h"
#include "gemm/gpu_nbits.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

Value nbits_matvec_tile(const jinja::Arguments& arguments) {
  const NBitsProblem p = NBitsProblem::from_value(arguments[0]);
  const Value& device = arguments.scope->find("device");
  const auto tuned = [&](std::string_view name, int64_t most, int64_t chosen) {
    const int64_t given = arguments[1][name].as_int();
    if (given < 0 || given > most) fail("the tunable {} is {}, but must be 0 to {}", name, given, most);
    return floor_power(given > 0 ? given : chosen);
  };
  const int64_t rows = std::min<int64_t>(floor_power(2 * p.product.m - 1), 4);
  const int64_t units = compute_units(arguments[1], device);
  const int64_t weights_per_unit = p.product.n * p.product.k / units;
  const bool wide = stored_dtype(p.product.dtype, device) == DType::float32;
  // A small layer waits for one round of loads and no more, so it is spread thinly. In a large one A's way through
  // the cache costs as much as B's: columns share it, and a shallower load keeps neighbours in the same lines of it.
  const bool small = rows == 1 && weights_per_unit < 40'000;
  const int64_t best_depth = small || (rows > 1 && wide) ? 8 : 16;
  const int64_t words =
      std::min(tuned("loadWords", 4, best_depth * p.bits / 32), std::gcd(p.block_size, p.product.b[kN]) * p.bits / 32);
  const int64_t depth = words * 32 / p.bits;
  const int64_t loads = ceil_div(p.product.k, depth);
  const int64_t columns = tuned("columns", 8, small ? 2 : (rows == 1 && wide && weights_per_unit > 250'000 ? 8 : 4));
  // Enough invocations to fill the GPU, but each needs some k.
  const int64_t to_fill =
      units * (small ? 1024 : 2048) * std::min<int64_t>(columns, 4) / std::max<int64_t>(p.product.n, 1);
  const int64_t useful = std::clamp<int64_t>(std::min(to_fill, small ? loads * 3 / 2 : loads / 2), 32, 256);
  int64_t slices = std::max<int64_t>(tuned("slices", 256, useful), 8);
  const int64_t lanes = std::max(tuned("lanes", 32, small ? 2 : 128 / slices), 4 / columns);
  const int64_t run = std::min(tuned("run", 32, 8), slices);
  const int64_t shuffle = std::min(shuffle_width(device), run);
  const int64_t storage = device["limits"]["maxComputeWorkgroupStorageSize"].as_int();
  const int64_t group_bytes = 4 * (rows * lanes * columns + 1);
  slices = floor_power(std::min({slices, max_threads(device) / lanes, storage / group_bytes * shuffle}));
  if (slices < std::max(run, rows * columns / 4)) fail("the workgroup does not fit the device's limits");
  return Dict{{"m", rows},           {"n", lanes * columns},
              {"k", slices * depth}, {"threadN", columns},
              {"threadK", depth},    {"widthA", std::min<int64_t>(depth, 8)},
              {"words", words},      {"run", run},
              {"shuffle", shuffle},  {"ragged", p.product.k % depth != 0},
              {"parts", 1}};
}

const ManifestFunction kNBitsMatvecTile("nbitsMatvecTile", nbits_matvec_tile);

}  // namespace
}  // namespace kernelry::gemm
