// gemmTile(problem, tunables, minParts, maxParts, [otherTiles]): the tile, with the number of "parts" of k, that a
// model of the GPU expects to finish first. docs/performance.md says how the model's figures were fitted.
#include <cmath>
#include <limits>

#include "core/arithmetic.h"
#include "core/json.h"
#include "gemm/gpu_nbits.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

// In microseconds.
constexpr double kSecondPass = 3.7;
constexpr double kPerPartialSum = 1.8e-6;    // written, and read again
constexpr double kPerOutputOfUnit = 1.3e-4;  // stored by one compute unit

struct Tile {
  Tile(const Value& value, const Value& problem)
      : m(value["m"].as_int()),
        n(value["n"].as_int()),
        k(value["k"].as_int()),
        resident(std::max(value["resident"].as_real(), 1.0)),
        latency(value["latency"].as_real()),
        gflops(value[problem["bAlong"] == "k" ? "gflopsK" : "gflopsN"].as_real()) {
    if (problem["bits"].is_defined() && value["gflopsQuantized"].is_defined())
      gflops = value["gflopsQuantized"].as_real();
    if (value["fragment"].is_defined()) {  // gemmMatrixTiles has checked it
      threads = value["threads"].as_int();
      shared_bytes = value["sharedBytes"].as_int();
      return;
    }
    const int64_t thread_m = value["threadM"].as_int();
    const int64_t thread_n = value["threadN"].as_int();
    const auto divides = [](int64_t part, int64_t whole) { return whole > 0 && whole <= 1024 && whole % part == 0; };
    if (!divides(4, thread_m) || !divides(4, thread_n) || !divides(4 * thread_m, m) || !divides(8 * thread_n, n) ||
        !divides(4, k)) {
      fail("the tile {} must be made of blocks of 4 by 8 invocations, each with squares of 4 by 4", to_json(value));
    }
    threads = m / thread_m * (n / thread_n);
    shared_bytes = k * (m + n + 8) * 4;  // at most: each row of the shared slices is skewed by up to one vector
    if (!value["rounded"].truthy()) return;
    if (!divides(kRoundedGroup, k)) fail("in the tile {}, k must be a multiple of {}", to_json(value), kRoundedGroup);
    shared_bytes = k / kRoundedGroup * (m + n) * (kRoundedGroup + 4);
  }

  bool fits(const Value& device) const {
    return shared_bytes <= device["limits"]["maxComputeWorkgroupStorageSize"].as_int() &&
           threads <= max_threads(device);
  }

  // The busiest compute unit runs its workgroups in waves of `resident`. In each step they share its multipliers,
  // and each wave waits once for memory.
  double expected_time(const Problem& p, int64_t rows, int64_t parts, int64_t units) const {
    const auto real = [](int64_t value) { return static_cast<double>(value); };
    const double workgroups =
        std::ceil(real(p.batch.count() * ceil_div(rows, m) * ceil_div(p.n, n)) * real(parts) / real(units));
    const double step = workgroups * real(2 * m * n * k) / (gflops * 1e3) + std::ceil(workgroups / resident) * latency;
    const double product = real(ceil_div(ceil_div(p.k, parts), k)) * step + workgroups * real(m * n) * kPerOutputOfUnit;
    return product + (parts > 1 ? kSecondPass + real(p.batch.count() * rows * p.n) * real(parts) * kPerPartialSum : 0);
  }

  int64_t m;
  int64_t n;
  int64_t k;
  double resident;
  double latency;
  double gflops;
  int64_t threads = 0;
  int64_t shared_bytes = 0;
};

struct Option {
  const Value* spec = nullptr;
  int64_t parts = 0;
  double time = std::numeric_limits<double>::infinity();
};

// `time` takes a number of parts.
template <class Time>
void keep_fastest(Option& best, const Value& spec, int64_t fewest, int64_t most, const Time& time) {
  for (int64_t parts = fewest; parts <= most; ++parts) {
    if (const double expected = time(parts); expected < best.time) best = {&spec, parts, expected};
  }
}

Value gemm_tile(const jinja::Arguments& arguments) {
  const Problem problem = Problem::from_value(arguments[0]);
  const Value& tunables = arguments[1];
  const Value& device = arguments.scope->find("device");
  const int64_t forced = tunables["parts"].as_int();
  const int64_t fewest = std::max({std::min(forced, arguments[3].as_int()), arguments[2].as_int(), int64_t{1}});
  const int64_t most = forced > 0 ? fewest : arguments[3].as_int();
  const int64_t units = compute_units(tunables, device);
  const bool others = arguments.positional.size() > 4;

  // Inside a model, all lengths up to the same power of two get the same shaders, which suit two of them best.
  const bool by_class = arguments.scope->find("anyOrder").truthy() && !problem.patches;
  const int64_t top = ceil_power(problem.m);
  Option best;
  const int64_t place = merged(0, tunables["tile"]).as_int();
  int64_t suitable = 0;
  for (const Value& spec : (others ? arguments[4] : tunables["tiles"]).as_list()) {
    const Tile tile(spec, arguments[0]);
    const bool aligned = is_aligned(problem, spec["fragment"].is_defined() ? 8 : 4);
    if (!tile.fits(device) || (spec["aligned"].is_defined() && spec["aligned"].truthy() != aligned)) continue;
    if (++suitable != place && place != 0) continue;
    keep_fastest(best, spec, fewest, most, [&](int64_t parts) {
      const auto time = [&](int64_t rows) { return tile.expected_time(problem, rows, parts, units); };
      return by_class ? time(top) + time(top - top / 4) : time(problem.m);
    });
  }
  if (best.spec == nullptr && suitable > 0) fail("the tunable tile is {}, but must be 0 to {}", place, suitable);
  if (best.spec == nullptr) fail("none of the tiles fits the device's limits");
  if (by_class && best.parts > 1) {  // their number is a uniform
    const Tile tile(*best.spec, arguments[0]);
    best.time = Option().time;
    keep_fastest(best, *best.spec, std::max<int64_t>(fewest, 2), most,
                 [&](int64_t parts) { return tile.expected_time(problem, problem.m, parts, units); });
  }
  return merged(*best.spec, Dict{{"parts", best.parts}});
}

const ManifestFunction kGemmTile("gemmTile", gemm_tile);

}  // namespace
}  // namespace kernelry::gemm
