#include "graph/run.h"

#include <utility>

#include "core/copy.h"
#include "core/sequences.h"
#include "core/text.h"
#include "graph/feeds.h"
#include "plan/counted.h"

namespace kernelry::graph {

Run::Run(std::shared_ptr<Program> program, const Form& form, const std::vector<Tensor>& feeds,
         std::vector<size_t> wanted, Destined destined, std::vector<Bound> bound)
    : program_(std::move(program)),
      form_(&form),
      wanted_(std::move(wanted)),
      destined_(destined),
      bound_(std::move(bound)) {
  const Graph& graph = form_->graph;
  for (const std::weak_ptr<const Bytes>& file : graph.files) {
    if (const auto bytes = file.lock()) bytes->check_unchanged();
  }
  for (size_t i = 0; i < feeds.size(); ++i) values_[graph.inputs[i].value] = feeds[i];
  workspaces_ = program_->take_workspaces();
}

Run::Run(const std::shared_ptr<Program>& program, const std::vector<Tensor>& feeds)
    : Run(program, program->own_form(), feeds, match_outputs(program->graph(), {}), Destined::onward, {}) {}

bool Run::advance(const StepHook& hook) {
  for (; stage_ < form_->stages.size(); ++stage_, inputs_.reset()) {
    if (counts_.storage()) trim_last_outputs();
    const Stage& stage = form_->stages[stage_];
    if (!inputs_ && fetch_inputs(stage)) return true;
    if (stage.place == Place::host) {
      if (run_control(stage, hook)) continue;
      return true;
    }
    run_stage(stage_, hook);
    if (!counts_.storage()) continue;
    ++stage_;
    inputs_.reset();
    return true;
  }
  fill_bound();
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
    } else if ((on_host || stage.place != Place::host) && !tensor.on_host()) {
      tensor = program_->device().backend().download({&tensor, 1}, workspaces_->memory)[0];
      fetches = true;
    }
    inputs.push_back(std::move(tensor));
  }
  inputs_ = std::move(inputs);
  return fetches;
}

void Run::run_stage(size_t index, const StepHook& hook) {
  const Stage& stage = form_->stages[index];
  const std::vector<Tensor>& inputs = inputs_.value();  // NOLINT(bugprone-unchecked-optional-access)
  const bool last = index + 1 == form_->stages.size();
  last_ = program_->segment_for(stage, inputs, last ? unwanted_outputs() : std::vector<ValueId>());
  workspace_ = stage.place == Place::webgpu ? &workspaces_->device : &workspaces_->cpu;
  const std::vector<Tensor> given = last && !bound_.empty() ? direct_memory(*last_, inputs) : std::vector<Tensor>();
  const std::vector<Tensor> outputs = workspace_->run(last_, inputs, given, hook);
  for (size_t i = 0; i < last_->values.size(); ++i) values_[last_->values[i]] = outputs[i];
  if (last_->counting) counts_ = workspace_->finish(last_, {outputs.back()})[0];
}

bool Run::run_control(const Stage& stage, const StepHook& hook) {
  const Node& node = *stage.nodes[0];
  const auto outputs = naming(
      [&] { return node.label(); },
      [&] {
        if (activity_) return activity_->advance(hook);
        const std::vector<Tensor>& fetched = inputs_.value();  // NOLINT(bugprone-unchecked-optional-access)
        ControlCall call{&node, program_.get(), {}};
        for (const ValueId value : node.inputs) {
          const auto found = std::ranges::lower_bound(stage.inputs, value, {}, &Stage::Input::value);
          const bool given = found != stage.inputs.end() && found->value == value;
          call.inputs.push_back(given ? fetched[found - stage.inputs.begin()]
                                      : (value == kAbsent ? Tensor() : program_->graph().values[value].constant));
        }
        activity_ = node.control->start(std::move(call));
        return activity_->advance(hook);
      });
  if (!outputs) return false;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) values_[node.outputs[i]] = (*outputs)[i];
  }
  activity_.reset();
  last_.reset();
  return true;
}

void Run::trim_last_outputs() {
  const Step& step = last_->counting.value();  // NOLINT(bugprone-unchecked-optional-access)
  for (size_t i = 0; i < step.node->outputs.size(); ++i) {
    const auto found = values_.find(step.node->outputs[i]);
    if (found != values_.end()) found->second = used_part(found->second, i, step.prepared->counted, counts_);
  }
  counts_ = {};
}

std::vector<ValueId> Run::unwanted_outputs() const {
  const std::vector<Terminal>& outputs = form_->graph.outputs;
  std::vector<ValueId> unwanted = form_->stages.back().outputs;
  for (const size_t index : wanted_) std::erase(unwanted, outputs[index].value);
  for (const Bound& bound : bound_) std::erase(unwanted, outputs[bound.output].value);
  return unwanted;
}

std::vector<Tensor> Run::direct_memory(const Segment& segment, const std::vector<Tensor>& inputs) const {
  const Graph& graph = form_->graph;
  // Feeds that are outputs too are read after the steps.
  std::vector<Tensor> passed;
  for (const Terminal& output : graph.outputs) {
    if (const auto found = values_.find(output.value); found != values_.end()) passed.push_back(found->second);
  }
  const bool on_host = form_->stages.back().place != Place::webgpu;
  std::vector<Tensor> given(segment.buffers.size());
  for (const auto& [output, memory] : bound_) {
    const size_t place = std::ranges::find(segment.values, graph.outputs[output].value) - segment.values.begin();
    if (place == segment.values.size()) continue;
    const Slice& slice = segment.outputs[place];
    check_fit(graph.outputs[output], slice.layout, memory);
    const auto clashes = [&, &memory = memory](const Tensor& feed) { return may_overlap(feed, memory); };
    const bool own = segment.buffers[slice.buffer].source == Buffer::Source::result &&
                     std::ranges::count(segment.outputs, slice.buffer, &Slice::buffer) == 1;
    if (own && memory.on_host() == on_host && std::ranges::none_of(passed, clashes) &&
        can_write_directly(segment, slice.buffer, inputs, memory))
      given[slice.buffer] = memory;
  }
  return given;
}

Tensor Run::value_of_output(size_t output) const {
  const ValueId value = form_->graph.outputs[output].value;
  const auto found = values_.find(value);
  return found != values_.end() ? found->second : program_->graph().values[value].constant;
}

// For those that the steps could not write themselves. It can be repeated after a MustWait.
void Run::fill_bound() {
  const Graph& graph = form_->graph;
  std::vector<const Bound*> waiting;
  for (const Bound& bound : bound_) {
    const Tensor result = value_of_output(bound.output);
    check_fit(graph.outputs[bound.output], result.layout(), bound.memory);
    if (result.storage() != bound.memory.storage()) waiting.push_back(&bound);
  }
  if (waiting.empty()) return;
  const Kernel copier = program_->kernel("ai.onnx.Identity", false);
  // A feed that is an output must outlast the writing of its own memory.
  for (const Terminal& output : graph.outputs) {
    const auto found = values_.find(output.value);
    const auto clashes = [&](const Bound* bound) { return may_overlap(found->second, bound->memory); };
    if (found == values_.end() || std::ranges::none_of(waiting, clashes)) continue;
    const auto copy_of = [&](const Tensor& tensor) { return copier({{"x", tensor}}).tensors()[0]; };
    std::vector<Tensor> items;
    if (output.info.sequence) std::ranges::transform(items_of(found->second), std::back_inserter(items), copy_of);
    found->second = output.info.sequence ? make_sequence(output.info.dtype, items) : copy_of(found->second);
  }
  for (const Bound* bound : waiting)
    copier({{"x", value_of_output(bound->output)}}, {.outputs = {{"y", bound->memory}}});
}

// `shared` says that the memory is not the caller's to change.
Tensor Run::for_caller(const Tensor& tensor, bool shared) {
  Backend& backend = program_->device().backend();
  if (!tensor.on_host()) {
    const bool whole = tensor.offset() == 0 && tensor.layout().is_dense();
    return whole ? tensor : program_->kernel("ai.onnx.Identity", false)({{"x", tensor}}).tensors()[0];
  }
  const Tensor own = shared ? dense_copy(tensor.view()) : tensor;
  return destined_ == Destined::device && backend.has_type(own.dtype()) ? backend.upload(own.view()) : own;
}

void Run::gather_results() {
  const Graph& graph = form_->graph;
  if (destined_ == Destined::onward) {
    for (const size_t index : wanted_) results_.push_back(value_of_output(index));
    workspace_->finish(last_, {});
    return;
  }
  // The tensors of the results that are not bound, those of sequences among them.
  std::vector<Tensor> unbound;
  for (const size_t index : wanted_) {
    if (std::ranges::count(bound_, index, &Bound::output) > 0) continue;
    const ValueId value = graph.outputs[index].value;
    const Tensor tensor = value_of_output(index);
    for (const Tensor& item : is_sequence(tensor) ? items_of(tensor) : std::span<const Tensor>())
      unbound.push_back(for_caller(item, true));
    if (!is_plain(tensor)) continue;
    const auto lies_there = [&](const Bound& bound) { return bound.memory.storage() == tensor.storage(); };
    const auto computes = [&](const Stage& stage) {
      return stage.place != Place::host && std::ranges::count(stage.outputs, value) > 0;
    };
    // A feed, a constant, what may be one of those, or a result that is asked for twice.
    unbound.push_back(for_caller(tensor, std::ranges::none_of(form_->stages, computes) ||
                                             std::ranges::count(unbound, tensor.storage(), &Tensor::storage) > 0 ||
                                             std::ranges::any_of(bound_, lies_there)));
  }
  if (destined_ == Destined::host && workspace_ == &workspaces_->device) {
    unbound = workspace_->finish(last_, unbound);  // one wait for them and for the faults
  } else {
    workspace_->finish(last_, {});
    if (destined_ == Destined::host) unbound = program_->device().backend().download(unbound, workspaces_->memory);
  }
  auto next = unbound.begin();
  for (const size_t index : wanted_) {
    const auto bound = std::ranges::find(bound_, index, &Bound::output);
    Tensor result = bound != bound_.end() ? bound->memory : value_of_output(index);
    if (is_sequence(result)) {
      const auto first = std::exchange(next, next + static_cast<ptrdiff_t>(result.shape()[0]));
      result = make_sequence(result.dtype(), {first, next});
    } else if (bound == bound_.end() && !is_nothing(result)) {
      result = *next++;
    }
    results_.push_back(std::move(result));
  }
}

}  // namespace kernelry::graph
