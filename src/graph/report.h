// What a session tells of its nodes and their times.
#pragma once

#include "graph/workspace.h"

namespace kernelry::graph {

// See InferenceSession::nodes().
List describe_nodes(const Graph& graph);

// See InferenceSession::profile(). `run` runs the model once with a hook.
List profile_steps(const Device& device, double seconds, const std::function<void(const StepHook&)>& run);

}  // namespace kernelry::graph
