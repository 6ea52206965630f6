// gemmTile(problem, tunables, minParts, maxParts): the one of tunables.tiles, with the number of "parts" of k, that a
// model of the GPU expects to finish first, and that "time" in microseconds.
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "core/json.h"
#include "gemm/problem.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

struct Tile {
  explicit Tile(const Value& value)
      : m(value["m"].as_int()), n(value["n"].as_int()), k(value["k"].as_int()), buffers(value["buffers"].as_int()) {
    const int64_t thread_m = value["threadM"].as_int();
    const int64_t thread_n = value["threadN"].as_int();
    const auto divides = [](int64_t part, int64_t whole) { return part > 0 && whole > 0 && whole <= 1024 && whole % part == 0; };
    if (!divides(4, thread_m) || !divides(4, thread_n) || !divides(4 * thread_m, m) || !divides(8 * thread_n, n) ||
        !divides(4, k) || !divides(buffers, 2)) {
      fail("the tile {} must be made of 4 by 8 threads, each with multiples of 4 rows and columns", to_json(value));
    }
    threads = m / thread_m * (n / thread_n);
  }

  bool fits(const Value& limits) const {
    // An upper bound: rows of the shared tiles are skewed by at most one vector each.
    const int64_t shared_bytes = buffers * k * (m + n + 8) * 4;
    return shared_bytes <= limits["maxComputeWorkgroupStorageSize"].as_int() &&
           threads <= std::min(limits["maxComputeInvocationsPerWorkgroup"].as_int(), limits["maxComputeWorkgroupSizeX"].as_int());
  }

  int64_t m;
  int64_t n;
  int64_t k;
  int64_t buffers;
  int64_t threads;
};

double expected_time(const Problem& p, const Tile& tile, const Value& spec, int64_t parts, int64_t units) {
  const auto real = [](int64_t value) { return static_cast<double>(value); };
  const double each = std::ceil(real(ceil_div(p.m, tile.m) * ceil_div(p.n, tile.n)) * real(parts) / real(units));
  const double steps = real(ceil_div(ceil_div(p.k, parts), tile.k));
  const double step_time = real(2 * tile.m * tile.n * tile.k) / (spec["rate"].as_real() * 1e6 / 132);
  const double product = (steps + 2) * std::max(each * step_time, 0.5);
  return product + (parts > 1 ? 2.5 + real(p.m * p.n) * real(parts) * 8 / 3e6 : 0);
}

Value gemm_tile(const jinja::Arguments& arguments) {
  const Problem problem = Problem::from_value(arguments[0]);
  const Value& tunables = arguments[1];
  const Value& device = arguments.scope->find("device");
  const int64_t forced = tunables["parts"].as_int();
  const int64_t units = std::max<int64_t>(tunables["computeUnits"].as_int(), 1);
  const int64_t fewest = std::clamp(forced, arguments[2].as_int(), arguments[3].as_int());
  const int64_t most = forced > 0 ? fewest : arguments[3].as_int();
  Value best;
  double least_time = std::numeric_limits<double>::infinity();
  for (const Value& spec : tunables["tiles"].as_list()) {
    const Tile tile(spec);
    if (!tile.fits(device["limits"])) continue;
    for (int64_t parts = fewest; parts <= most; ++parts) {
      const double time = expected_time(problem, tile, spec, parts, units);
      if (time >= least_time) continue;
      least_time = time;
      best = merged(spec, Dict{{"parts", parts}, {"time", time}});
    }
  }
  if (!best.is_defined()) fail("none of the tiles fits the device's limits");
  return best;
}

const ManifestFunction kGemmTile("gemmTile", gemm_tile);

}  // namespace
}  // namespace kernelry::gemm
