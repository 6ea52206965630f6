#include "graph/program.h"

#include <unordered_map>

#include "core/copy.h"
#include "graph/optimize.h"
#include "runtime/arguments.h"

namespace kernelry::graph {

// One run's way through the stages.
class Program::Run {
 public:
  Run(Program& program, Workspaces& workspaces) : program_(&program), workspaces_(&workspaces) {}

  void set(ValueId value, Tensor tensor) { values_[value] = std::move(tensor); }

  void run_stage(size_t index, const StepHook& hook) {
    const Stage& stage = program_->stages_[index];
    // What follows a fault could fail in ways that mislead.
    if (last_) workspace_->finish(*last_, {});
    Backend& backend = program_->preparer_for(stage).backend();
    std::vector<Tensor> inputs;
    for (const auto& [value, on_host] : stage.inputs) {
      const Tensor& tensor = values_.at(value);
      const bool to_gpu = !on_host && stage.place == Place::webgpu && backend.has_type(tensor.dtype());
      if (to_gpu) inputs.push_back(tensor.on_host() ? backend.upload(tensor.view()) : tensor);
      if (!to_gpu)
        inputs.push_back(tensor.on_host() ? tensor
                                          : program_->device_.backend().download({&tensor, 1}, workspaces_->memory)[0]);
    }
    last_ = program_->segment_for(index, inputs);
    workspace_ = stage.place == Place::webgpu ? &workspaces_->device : &workspaces_->cpu;
    const std::vector<Tensor> outputs = workspace_->run(*last_, inputs, hook);
    for (size_t i = 0; i < outputs.size(); ++i) set(stage.outputs[i], outputs[i]);
  }

  std::vector<Tensor> results(const std::vector<size_t>& wanted, bool resident) {
    const Graph& graph = program_->graph_;
    Backend& backend = program_->device_.backend();
    std::vector<Tensor> tensors;
    for (const size_t index : wanted) {
      const ValueId value = graph.outputs[index].value;
      const auto found = values_.find(value);
      const Tensor tensor = found != values_.end() ? found->second : graph.values[value].constant;
      // A feed, a constant or a result that is asked for twice is not the caller's to change.
      const bool shared = found == values_.end() || std::ranges::count(graph.inputs, value, &Terminal::value) > 0 ||
                          std::ranges::count(tensors, tensor.storage(), &Tensor::storage) > 0;
      tensors.push_back(shared && tensor.on_host() ? dense_copy(tensor.view()) : tensor);
      if (resident && tensor.on_host() && backend.has_type(tensor.dtype()))
        tensors.back() = backend.upload(tensors.back().view());
    }
    if (!resident && workspace_ == &workspaces_->device) return workspace_->finish(*last_, tensors);
    workspace_->finish(*last_, {});
    return resident ? tensors : backend.download(tensors, workspaces_->memory);
  }

 private:
  Program* program_;
  Workspaces* workspaces_;
  std::unordered_map<ValueId, Tensor> values_;
  std::shared_ptr<const Segment> last_;
  Workspace* workspace_ = nullptr;  // that ran it
};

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

std::vector<Tensor> Program::run(const std::vector<Tensor>& feeds, const std::vector<size_t>& wanted, bool resident,
                                 const StepHook& hook) {
  for (const std::weak_ptr<const Bytes>& file : graph_.files) {
    if (const auto bytes = file.lock()) bytes->check_unchanged();
  }
  std::unique_ptr<Workspaces> workspaces;
  {
    const std::scoped_lock lock(mutex_);
    if (idle_.empty()) idle_.push_back(std::make_unique<Workspaces>(cpu_.backend(), device_.backend()));
    workspaces = std::move(idle_.back());
    idle_.pop_back();
  }
  // After an error the workspaces are dropped, which also frees what a run that was too large has taken.
  Run run(*this, *workspaces);
  for (size_t i = 0; i < feeds.size(); ++i) run.set(graph_.inputs[i].value, feeds[i]);
  for (size_t stage = 0; stage < stages_.size(); ++stage) run.run_stage(stage, hook);
  std::vector<Tensor> results = run.results(wanted, resident);
  workspaces->memory.end_round();
  const std::scoped_lock lock(mutex_);
  idle_.push_back(std::move(workspaces));
  return results;
}

}  // namespace kernelry::graph
