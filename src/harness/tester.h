// Runs a package's test.json: every eligible variant on every case, with poisoned outputs and guards.
#pragma once

#include <functional>

#include "kernelry/kernel.h"

namespace kernelry::harness {

struct Outcome {
  std::string name;     // of the case
  std::string variant;  // empty if the case never got that far
  std::string failure;  // empty if it passed
};

// Runs the cases whose names contain `filter`. With no filter, a variant that no case reaches is a failure.
void test_kernel(const Kernel& kernel, std::string_view filter, const std::function<void(const Outcome&)>& report);

}  // namespace kernelry::harness
