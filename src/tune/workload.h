// The calls that tuning measures: the cases of a bench.json, or what a model's run does.
#pragma once

#include "graph/workspace.h"
#include "harness/cases.h"

namespace kernelry::tune {

struct Sample {
  Call call;
  std::vector<harness::Guarded> inputs;  // by port, on the host; without storage where no data is used
};

struct Workload {
  std::shared_ptr<const Package> package;
  std::string name;
  int64_t elements = 0;            // of its inputs
  std::function<Sample()> sample;  // which may take long, and much memory
};

// These two leave out packages that offer the device no choice.

// Of the cases whose names contain `filter`.
std::vector<Workload> workloads_of(const Kernel& kernel, std::string_view filter);

// A hook for a run on that device, which adds each distinct call to `workloads`.
graph::StepHook collector(const Device& device, std::vector<Workload>& workloads);

}  // namespace kernelry::tune
