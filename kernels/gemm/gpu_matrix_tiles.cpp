// gemmMatrixTiles(tunables, [terms]): those of tunables.matrixTiles that the device can run, in elements, for its
// largest subgroup matrices of float16 into float32. Empty if it has none. With 2 `terms` B is staged as a sum of two
// float16, and the tiles are tunables.twoTermTiles.
#include <bit>

#include "core/json.h"
#include "core/text.h"
#include "gemm/gpu_access.h"
#include "gemm/gpu_fragment.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

bool is_power_of_two(int64_t value) { return value > 0 && std::has_single_bit(static_cast<uint64_t>(value)); }

// In vectors of 16 bytes, whichever axis the factor is contiguous along. A row has an odd number of them.
int64_t slice_vectors(int64_t outer, int64_t k) { return std::max(outer * (k / 8 | 1), k * (outer / 8 | 1)); }

Value matrix_tiles(const jinja::Arguments& arguments) {
  const Value& device = arguments.scope->find("device");
  const Fragment fragment(device);
  const int64_t terms = arguments.positional.size() > 1 && arguments[1] == 2 ? 2 : 1;
  const Value& specs = arguments[0][terms == 2 ? "twoTermTiles" : "matrixTiles"];
  List tiles;
  for (const Value& spec : fragment.m > 0 ? specs.as_list() : List()) {
    const auto size = [&](std::string_view name, int64_t least) {
      const int64_t value = spec[name].as_int();
      if (value < least || value > 64 || !is_power_of_two(value)) {
        fail("in the tile {}, {} must be a power of two from {} to 64", to_json(spec), name, least);
      }
      return value;
    };
    const int64_t rows = size("subgroupsM", 1);
    const int64_t columns = size("subgroupsN", 1);
    const int64_t m = size("m", rows) * fragment.m;
    const int64_t n = size("n", columns) * fragment.n;
    const int64_t k = size("k", 1) * fragment.k;
    const int64_t threads = rows * columns * device["adapterInfo"]["subgroupMaxSize"].as_int();
    const int64_t bytes =
        16 * std::max(slice_vectors(m, k) + terms * slice_vectors(n, k), rows * fragment.m * (n / 4 + 1));
    // The invocations cover whole rows of the strip, and of each slice eight rows if those are short.
    if (threads < std::max({n / 4, m / 8, k / 8, int64_t{32}}) || threads > max_threads(device)) continue;
    if (bytes > device["limits"]["maxComputeWorkgroupStorageSize"].as_int()) continue;
    tiles.push_back(merged(spec, Dict{{"m", m},
                                      {"n", n},
                                      {"k", k},
                                      {"fragment", fragment.to_value()},
                                      {"terms", terms},
                                      {"threads", threads},
                                      {"sharedBytes", bytes}}));
  }
  return tiles;
}

const ManifestFunction kGemmMatrixTiles("gemmMatrixTiles", matrix_tiles);

}  // namespace

Fragment::Fragment(const Value& device) {
  for (const Value& config : device["adapterInfo"]["subgroupMatrixConfigs"].items()) {
    if (config["componentType"] != "f16" || config["resultComponentType"] != "f32") continue;
    const std::array sides{config["M"].as_int(), config["N"].as_int(), config["K"].as_int()};
    const auto usable = [](int64_t side) { return side >= 8 && is_power_of_two(side); };
    if (!std::ranges::all_of(sides, usable) || sides[0] * sides[1] * sides[2] <= m * n * k) continue;
    m = sides[0];
    n = sides[1];
    k = sides[2];
  }
}

}  // namespace kernelry::gemm
