// Makes a stage's segment: it does the shape arithmetic, turns views into strides, and prepares the other nodes.
#pragma once

#include "graph/placement.h"
#include "graph/segment.h"
#include "graph/weights.h"

namespace kernelry::graph {

struct PlanningTools {
  const Graph* graph;
  Weights* weights;
  Preparer* host;    // a CPU's
  Preparer* device;  // the stage's
};

// `inputs` are the stage's. Only those that it needs on the host are read; of the others only the layout is.
Segment plan_stage(const Stage& stage, const std::vector<Tensor>& inputs, const PlanningTools& tools);

}  // namespace kernelry::graph
