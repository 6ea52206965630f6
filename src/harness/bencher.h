// Times the cases of a package's bench.json, with the tensors on the device.
#pragma once

#include <deque>

#include "harness/cases.h"

namespace kernelry::harness {

struct Measurement {
  std::string variant;
  double seconds = 0;  // of one call: the median of several rounds
  double spread = 0;   // half the distance between the quartiles, as a share of that
  double bytes = 0;    // of the inputs and the outputs
  double flops = 0;    // 0 if the case does not say
};

// How many copies of inputs of that size take turns, so that large ones come from no cache. Small ones are meant to.
size_t rotated_sets(double bytes);

// A case whose inputs are on the device.
class Benchmark {
 public:
  // An empty `variant` leaves the choice to the manifest.
  Benchmark(Kernel kernel, Case one, const std::string& variant);
  Benchmark(const Benchmark&) = delete;
  Benchmark& operator=(const Benchmark&) = delete;
  ~Benchmark() = default;

  // Compiles and packs, and gives all but the times. It can be repeated after a MustWait.
  Measurement warm_up();
  // Does not wait for the device.
  void call(int64_t times);

  Value explanation() const { return kernel_.explain(sets_[0], call_.options); }

 private:
  Kernel kernel_;
  Case case_;
  CaseCall call_;
  std::vector<std::vector<Argument>> sets_;
  size_t next_ = 0;
  std::deque<std::string> output_keys_;
};

// Takes about `seconds`, after a warm-up.
Measurement measure(const Kernel& kernel, const Case& one, const std::string& variant, double seconds);

}  // namespace kernelry::harness
