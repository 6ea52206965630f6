// What a model's run gathers for tuning.
#pragma once

#include "requests.h"
#include "tune/workload.h"

namespace kernelry::js {

struct Collected {
  std::vector<tune::Workload> workloads;
  graph::StepHook hook = tune::collector(device(), workloads);
};

}  // namespace kernelry::js
