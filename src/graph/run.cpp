#include "graph/run.h"

#include "core/copy.h"

namespace kernelry::graph {

Run::Run(std::shared_ptr<Program> program, const std::vector<Tensor>& feeds, std::vector<size_t> wanted,
         Destined destined)
    : program_(std::move(program)), wanted_(std::move(wanted)), destined_(destined) {
  const Graph& graph = program_->graph();
  for (const std::weak_ptr<const Bytes>& file : graph.files) {
    if (const auto bytes = file.lock()) bytes->check_unchanged();
  }
  for (size_t i = 0; i < feeds.size(); ++i) values_[graph.inputs[i].value] = feeds[i];
  workspaces_ = program_->take_workspaces();
}

bool Run::advance(const StepHook& hook) {
  for (; stage_ < program_->stages().size(); ++stage_, inputs_.reset()) {
    if (!inputs_ && fetch_inputs(program_->stages()[stage_])) return true;
    run_stage(stage_, hook);
  }
  gather_results();
  return false;
}

void Run::end() { program_->give_back(std::move(workspaces_)); }

bool Run::fetch_inputs(const Stage& stage) {
  // What follows a fault could fail in ways that mislead.
  bool fetches = last_ && !last_->faulting.empty();
  if (fetches) workspace_->finish(last_, {});
  Backend& backend = program_->backend_for(stage);
  std::vector<Tensor> inputs;
  for (const auto& [value, on_host] : stage.inputs) {
    Tensor tensor = values_.at(value);
    if (!on_host && stage.place == Place::webgpu && backend.has_type(tensor.dtype())) {
      if (tensor.on_host()) tensor = backend.upload(tensor.view());
    } else if (!tensor.on_host()) {
      tensor = program_->device().backend().download({&tensor, 1}, workspaces_->memory)[0];
      fetches = true;
    }
    inputs.push_back(std::move(tensor));
  }
  inputs_ = std::move(inputs);
  return fetches;
}

void Run::run_stage(size_t index, const StepHook& hook) {
  const Stage& stage = program_->stages()[index];
  const std::vector<Tensor>& inputs = inputs_.value();  // NOLINT(bugprone-unchecked-optional-access)
  last_ = program_->segment_for(index, inputs);
  workspace_ = stage.place == Place::webgpu ? &workspaces_->device : &workspaces_->cpu;
  const std::vector<Tensor> outputs = workspace_->run(*last_, inputs, hook);
  for (size_t i = 0; i < outputs.size(); ++i) values_[stage.outputs[i]] = outputs[i];
}

void Run::gather_results() {
  const Graph& graph = program_->graph();
  Backend& backend = program_->device().backend();
  for (const size_t index : wanted_) {
    const ValueId value = graph.outputs[index].value;
    const auto found = values_.find(value);
    const Tensor tensor = found != values_.end() ? found->second : graph.values[value].constant;
    // A feed, a constant or a result that is asked for twice is not the caller's to change.
    const bool shared = found == values_.end() || std::ranges::count(graph.inputs, value, &Terminal::value) > 0 ||
                        std::ranges::count(results_, tensor.storage(), &Tensor::storage) > 0;
    results_.push_back(shared && tensor.on_host() ? dense_copy(tensor.view()) : tensor);
    if (destined_ == Destined::device && tensor.on_host() && backend.has_type(tensor.dtype()))
      results_.back() = backend.upload(results_.back().view());
  }
  if (destined_ == Destined::host && workspace_ == &workspaces_->device) {
    results_ = workspace_->finish(last_, results_);  // one wait for them and for the faults
    return;
  }
  workspace_->finish(last_, {});
  if (destined_ == Destined::host) results_ = backend.download(results_, workspaces_->memory);
}

}  // namespace kernelry::graph
