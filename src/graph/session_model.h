// What kernelry's own tools reach of a session.
#pragma once

#include "graph/model.h"

namespace kernelry::graph {

std::shared_ptr<Model> model_of(const InferenceSession& session);

// One run, with a hook for its steps.
void run_watched(const InferenceSession& session, const std::vector<Argument>& feeds, const StepHook& hook);

}  // namespace kernelry::graph
