#include "graph/program.h"

#include "graph/optimize.h"
#include "runtime/arguments.h"

namespace kernelry::graph {

Program::Program(Graph graph, const Device& device, const SessionOptions& options)
    : device_(device),
      cpu_(device.kind() == "cpu" ? device : Device::shared("cpu")),
      graph_(prepared(std::move(graph), options)),
      weights_(graph_),
      stages_(stages_of(graph_)) {
  if (device.kind() != "cpu") gpu_.emplace(device);
}

Graph Program::prepared(Graph graph, const SessionOptions& options) {
  check_graph(graph);
  if (options.optimize) optimize_graph(graph, cpu_, device_.kind());
  warnings_ = place_nodes(graph, device_, options.fallback);
  return graph;
}

std::shared_ptr<const Segment> Program::segment_for(size_t stage, const std::vector<Tensor>& inputs) {
  std::string key;
  append_bytes(key, stage);
  for (size_t i = 0; i < inputs.size(); ++i) {
    append_layout(key, inputs[i].layout(), 'v');
    if (stages_[stage].inputs[i].on_host) append_value(key, values_of(inputs[i]));
  }
  const std::scoped_lock lock(mutex_);
  if (const auto* found = segments_.find(key)) return *found;
  const PlanningTools tools{&graph_, &weights_, &cpu_, &preparer_for(stages_[stage])};
  return segments_.insert(key, std::make_shared<const Segment>(plan_stage(stages_[stage], inputs, tools)));
}

std::unique_ptr<Program::Workspaces> Program::take_workspaces() {
  const std::scoped_lock lock(mutex_);
  if (idle_.empty()) return std::make_unique<Workspaces>(cpu_.backend(), device_.backend());
  std::unique_ptr<Workspaces> workspaces = std::move(idle_.back());
  idle_.pop_back();
  return workspaces;
}

void Program::give_back(std::unique_ptr<Workspaces> workspaces) {
  workspaces->memory.end_round();
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(workspaces));
}

}  // namespace kernelry::graph
