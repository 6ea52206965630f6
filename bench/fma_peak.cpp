// Prints the float32 GFLOP/s of one core that does nothing but independent multiply-adds: the best of many runs.
#include "cpu/targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "fma_peak.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include <algorithm>
#include <chrono>
#include <iostream>

HWY_BEFORE_NAMESPACE();
namespace peak::HWY_NAMESPACE {

namespace {

namespace hn = hwy::HWY_NAMESPACE;

// Returns the operations done. `seed` comes from outside and receives the result, so that nothing can be folded.
double multiply_add(float* seed) {
  constexpr int kChains = 12;  // more than the units times their latency, and few enough for the registers
  constexpr int kTurns = 4'000'000;
  const hn::ScalableTag<float> d;
  const auto factor = hn::Set(d, *seed);
  hn::Vec<decltype(d)> sums[kChains];
#pragma GCC unroll 12
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Iota(d, static_cast<float>(i));
  for (int turn = 0; turn < kTurns; ++turn) {
#pragma GCC unroll 12
    for (auto& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
#pragma GCC unroll 12
  for (const auto& sum : sums) *seed = std::min(*seed, hn::GetLane(sum));
  return 2.0 * kChains * kTurns * static_cast<double>(hn::Lanes(d));
}

}  // namespace
}  // namespace peak::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace peak {
namespace {
HWY_EXPORT(multiply_add);

double best_rate() {
  float seed = 0.7F;
  double best = 0;
  for (int run = 0; run < 40; ++run) {
    const auto start = std::chrono::steady_clock::now();
    const double operations = HWY_DYNAMIC_DISPATCH(multiply_add)(&seed);
    best = std::max(
        best, operations / std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count());
  }
  return best;
}
}  // namespace
}  // namespace peak

int main() { std::cout << peak::best_rate() << '\n'; }
#endif
