// Times the cases of a package's bench.json, with the tensors on the device.
#pragma once

#include <functional>

#include "harness/cases.h"

namespace kernelry::harness {

struct Measurement {
  std::string variant;
  double seconds = 0;  // of one call: the median of several rounds
  double spread = 0;   // half the distance between the quartiles, as a share of that
  double bytes = 0;    // of the inputs and the outputs
  double flops = 0;    // 0 if the case does not say
};

// Takes about `seconds`, after a warm-up. An empty `variant` leaves the choice to the manifest.
Measurement measure(const Kernel& kernel, const Case& one, const std::string& variant, double seconds);

}  // namespace kernelry::harness
