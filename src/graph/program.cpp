#include "graph/program.h"

#include <utility>

#include "core/text.h"
#include "graph/cache_in_place.h"
#include "graph/optimize.h"
#include "runtime/arguments.h"

namespace kernelry::graph {

namespace {

// The subgraph, with what the graph knows of the values that it captures. Constants are captured no more.
Graph specialized(const Graph& outer, const Node& node, Subgraph& body) {
  Graph inner = *std::exchange(body.graph, nullptr);
  const std::vector<size_t> captured = std::exchange(body.captured, {});
  const std::vector<Terminal> inputs = inner.inputs;
  inner.inputs.resize(inputs.size() - captured.size());
  const size_t own = inner.inputs.size();
  for (size_t i = 0; i < captured.size(); ++i) {
    const ValueFacts& facts = outer.values[node.inputs[node.own_inputs() + captured[i]]];
    if (facts.is_constant()) {
      inner.set_constant(inputs[own + i].value, facts.constant);
      continue;
    }
    body.captured.push_back(captured[i]);
    Terminal& input = inner.inputs.emplace_back(inputs[own + i]);
    if (facts.sample) input.info.shape = List(facts.sample->begin(), facts.sample->end());
    input.loose = !facts.fixed;
  }
  return inner;
}

}  // namespace

Program::Program(Graph graph, const Device& device, const SessionOptions& options,
                 const std::shared_ptr<Uploads>& uploads)
    : device_(device),
      cpu_(device.kind() == "cpu" ? device : Device::shared("cpu")),
      own_(prepared(std::move(graph), options, uploads)),
      cache_in_place_(form_with_cache_in_place()),
      weights_(own_.graph, uploads) {
  own_.stages = stages_of(own_.graph);
  if (device.kind() != "cpu") gpu_.emplace(device);
}

Form Program::prepared(Graph graph, const SessionOptions& options, const std::shared_ptr<Uploads>& uploads) {
  check_graph(graph);
  if (options.optimize) optimize_graph(graph, cpu_, device_.kind());
  warnings_ = place_nodes(graph, device_, options.fallback);
  bool nests = false;
  for (Node& node : graph.nodes) {
    for (Subgraph& body : node.bodies) {
      body.program =
          naming([&] { return formatted("{}: {}", node.label(), body.name); },
                 [&] { return std::make_shared<Program>(specialized(graph, node, body), device_, options, uploads); });
      warnings_.insert(warnings_.end(), body.program->warnings_.begin(), body.program->warnings_.end());
      nests = true;
    }
    for (ValueId& input : std::span(node.inputs).last(node.captures))
      input = graph.values[input].is_constant() ? kAbsent : input;
  }
  if (nests) graph.tidy();
  return {std::move(graph), {}};
}

std::unique_ptr<Form> Program::form_with_cache_in_place() {
  std::optional<Graph> graph = with_cache_in_place(own_.graph, cpu_);
  if (!graph) return nullptr;
  auto form = std::make_unique<Form>(Form{std::move(*graph), {}});
  place_nodes(form->graph, device_, true);
  form->stages = stages_of(form->graph);
  // Only a last stage writes in place.
  if (form->stages.size() > 1) return nullptr;
  // The forms share one set of values, so that a weight is uploaded once, and is then dropped on the host.
  const std::deque<ValueFacts> values = std::exchange(form->graph.values, {});
  own_.graph.values.insert(own_.graph.values.end(), values.begin() + std::ssize(own_.graph.values), values.end());
  return form;
}

Kernel Program::kernel(const std::string& name, bool on_cpu) {
  const std::scoped_lock lock(mutex_);
  const auto found = kernels_.find({name, on_cpu});
  if (found != kernels_.end()) return found->second;
  return kernels_.emplace(std::pair(name, on_cpu), get_kernel(name, on_cpu ? cpu_.device() : device_)).first->second;
}

std::shared_ptr<const Segment> Program::segment_for(const Stage& stage, const std::vector<Tensor>& inputs,
                                                    const std::vector<ValueId>& skipped) {
  std::string key;
  append_bytes(key, reinterpret_cast<intptr_t>(&stage));
  append_bytes(key, device_.backend().tuning().edition());
  for (size_t i = 0; i < inputs.size(); ++i) {
    append_layout(key, inputs[i].layout(), 'v');
    if (stage.inputs[i].on_host) append_value(key, values_of(inputs[i]));
  }
  for (const ValueId value : skipped) append_bytes(key, value);
  const std::scoped_lock lock(mutex_);
  if (const auto* found = segments_.find(key)) return *found;
  const PlanningTools tools{&own_.graph, &weights_, &cpu_, &preparer_for(stage)};
  const Stage needed = pruned(stage, skipped, own_.graph.values.size());
  return segments_.insert(key, std::make_shared<const Segment>(plan_stage(needed, inputs, tools)));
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
