#include "graph/placement.h"

#include <map>

#include "core/text.h"
#include "plan/backend.h"

namespace kernelry::graph {
namespace {

// A larger constant is a weight, not a part of a shape.
constexpr int64_t kSmall = 64;

// Calls visit(value, use) for each input that is there.
template <class Visit>
void for_each_input(const Node& node, const Visit& visit) {
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    if (node.inputs[i] != kAbsent) visit(node.inputs[i], node.use(i));
  }
}

void mark_outputs(const Node& node, std::vector<bool>& marks, bool mark) {
  for (const ValueId output : node.outputs) {
    if (output != kAbsent) marks[output] = mark;
  }
}

bool any_output(const Node& node, const std::vector<bool>& marks) {
  return std::ranges::any_of(node.outputs, [&](ValueId output) { return output != kAbsent && marks[output]; });
}

// Whether each input is marked, or is only looked at for its shape.
bool reads_only(const Node& node, const std::vector<bool>& marks) {
  bool all = node.control == nullptr && !node.package->manifest["random"].truthy();  // whose results only a run has
  for_each_input(node, [&](ValueId value, Port::Use use) { all = all && (use == Port::Use::shape || marks[value]); });
  return all;
}

// The values that follow from constants and shapes, and that some shape depends on.
std::vector<bool> demanded_values(const Graph& graph) {
  std::vector<bool> knowable;
  for (const ValueFacts& facts : graph.values) knowable.push_back(facts.is_constant());
  for (const Node& node : graph.nodes) mark_outputs(node, knowable, reads_only(node, knowable));
  std::vector<bool> demanded(graph.values.size());
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const bool needed = any_output(*node, demanded);
    for_each_input(*node, [&](ValueId value, Port::Use use) {
      if (knowable[value] && (use == Port::Use::values || (needed && use == Port::Use::data))) demanded[value] = true;
    });
  }
  return demanded;
}

// Why the device cannot run the node; empty if it can.
std::string obstacle(const Graph& graph, const Node& node, const Device& device) {
  const auto runs = [&](const Variant& variant) { return unmet_requirement(variant, device.info()).empty(); };
  if (std::ranges::none_of(node.package->variants, runs)) return "it has no variant for this device";
  std::vector<ValueId> tensors = node.outputs;
  for_each_input(node,
                 [&](ValueId value, Port::Use use) { tensors.push_back(use == Port::Use::data ? value : kAbsent); });
  for (const ValueId value : tensors) {
    if (value != kAbsent && !device.backend().has_type(graph.values[value].dtype)) {
      return formatted("WebGPU has no {}", name_of(graph.values[value].dtype));
    }
  }
  return "";
}

// Finds each stage's inputs and outputs.
void connect(const Graph& graph, std::vector<Stage>& stages) {
  std::vector<Stage*> maker(graph.values.size());
  std::vector<bool> leaves(graph.values.size());
  const auto let_out = [&](ValueId value) {
    if (maker[value] != nullptr && !leaves[value]) maker[value]->outputs.push_back(value);
    leaves[value] = true;
  };
  for (Stage& stage : stages) {
    std::map<ValueId, bool> inputs;
    for (const Node* node : stage.nodes) {
      for_each_input(*node, [&](ValueId value, Port::Use use) {
        if (maker[value] == &stage || graph.values[value].is_constant()) return;
        const bool computes = node->place == Place::host && node->control == nullptr;
        inputs[value] = inputs[value] || use == Port::Use::values || (use == Port::Use::data && computes);
        let_out(value);
      });
      for (const ValueId output : node->outputs) {
        if (output != kAbsent) maker[output] = &stage;
      }
    }
    for (const auto& [value, on_host] : inputs) stage.inputs.push_back({value, on_host});
  }
  for (const Terminal& output : graph.outputs) let_out(output.value);
}

}  // namespace

std::vector<std::string> place_nodes(Graph& graph, const Device& device, bool fallback) {
  const std::vector<bool> demanded = demanded_values(graph);
  std::vector<bool> small;
  for (const ValueFacts& facts : graph.values)
    small.push_back(facts.is_constant() && facts.constant.shape().count() <= kSmall);
  std::map<std::string, std::string> warnings;  // by operator
  for (Node& node : graph.nodes) {
    const bool on_cpu = node.package->has_backend("cpu");
    const bool arithmetic = on_cpu && reads_only(node, small) && !node.package->manifest["grows"].truthy();
    mark_outputs(node, small, arithmetic);
    Place place = device.kind() == "cpu" ? Place::cpu : Place::webgpu;
    if (arithmetic || node.control != nullptr || (on_cpu && any_output(node, demanded))) place = Place::host;
    if (const std::string why = place == Place::webgpu ? obstacle(graph, node, device) : ""; !why.empty()) {
      if (!fallback) fail("{} cannot run on the GPU, since {}, and fallback is off", node.label(), why);
      warnings.emplace(node.op(), formatted("{} and any like it fall back to the CPU, since {}", node.label(), why));
      place = Place::cpu;
    }
    for_each_form(node, [&](Node& form) { form.place = place; });
  }
  std::vector<std::string> texts;
  for (const auto& [op, text] : warnings) texts.push_back(text);
  return texts;
}

std::vector<Stage> stages_of(const Graph& graph) {
  std::vector<Stage> stages(1);
  bool has_device = false;
  // For each value that a device computes, the count of stages when it does.
  std::vector<size_t> computed_in(graph.values.size());
  for (const Node& node : graph.nodes) {
    if (node.control != nullptr) {
      (stages.back().nodes.empty() ? stages.back() : stages.emplace_back()) = {Place::host, {&node}, {}, {}};
      stages.emplace_back();
      has_device = false;
      continue;
    }
    bool waits = has_device && node.place != Place::host && node.place != stages.back().place;
    for_each_input(node, [&](ValueId value, Port::Use use) {
      waits = waits || (use == Port::Use::values && computed_in[value] == stages.size());
    });
    if (waits) stages.emplace_back();
    stages.back().nodes.push_back(&node);
    has_device = (has_device && !waits) || node.place != Place::host;
    if (node.place == Place::host) continue;
    stages.back().place = node.place;
    for (const ValueId output : node.outputs) {
      if (output != kAbsent) computed_in[output] = stages.size();
    }
    if (!node.package->counts) continue;
    stages.emplace_back().place = node.place;
    has_device = false;
  }
  connect(graph, stages);
  return stages;
}

Stage pruned(Stage stage, const std::vector<ValueId>& skipped, size_t values) {
  if (skipped.empty()) return stage;
  std::erase_if(stage.outputs, [&](ValueId value) { return std::ranges::count(skipped, value) > 0; });
  std::vector<bool> needed(values);
  for (const ValueId value : stage.outputs) needed[value] = true;
  for (auto node = stage.nodes.rbegin(); node != stage.nodes.rend(); ++node) {
    if (any_output(**node, needed)) for_each_input(**node, [&](ValueId value, Port::Use) { needed[value] = true; });
  }
  std::erase_if(stage.nodes, [&](const Node* node) { return !any_output(*node, needed); });
  return stage;
}

}  // namespace kernelry::graph
