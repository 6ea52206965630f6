#include "graph/editor.h"

#include <utility>

#include "core/copy.h"
#include "graph/infer.h"
#include "package/registry.h"

namespace kernelry::graph {
namespace {

bool has(const auto& items, const auto& item) { return std::ranges::find(items, item) != items.end(); }

// Each after those that it reads.
std::vector<Node> in_order(std::vector<const Node*> parts) {
  std::vector<Node> sorted;
  while (!parts.empty()) {
    const auto next = std::ranges::find_if(parts, [&](const Node* part) {
      return std::ranges::none_of(parts, [&](const Node* other) { return has(part->inputs, other->outputs[0]); });
    });
    sorted.push_back(**next);
    std::erase(parts, static_cast<const Node*>(*next));
  }
  return sorted;
}

}  // namespace

Node node_of(std::string_view op, std::vector<ValueId> inputs, Dict attrs) {
  const std::string name = op.find('.') == std::string_view::npos ? "ai.onnx." + std::string(op) : std::string(op);
  return {"", find_package(name), std::move(inputs), {}, std::move(attrs)};
}

bool is_op(const Node& node, std::string_view op) {
  constexpr std::string_view kDomain = "ai.onnx.";
  const std::string_view name = node.op();
  return name.substr(name.starts_with(kDomain) ? kDomain.size() : 0) == op && node.package->files->embedded();
}

Editor::Editor(Graph& graph, Preparer& cpu, std::string target)
    : graph_(&graph), cpu_(&cpu), target_(std::move(target)), outputs_(graph.values.size()) {
  for (Node& node : graph.nodes) link(node);
  for (const Terminal& output : graph.outputs) outputs_[output.value] = true;
}

void Editor::link(Node& node) {
  producers_.resize(graph_->values.size());
  users_.resize(graph_->values.size());
  for (const ValueId input : node.inputs) {
    if (input != kAbsent) users_[input].push_back(&node);
  }
  for (const ValueId output : node.outputs) {
    if (output != kAbsent) producers_[output] = &node;
  }
}

const Node* Editor::producer(ValueId value, std::string_view op) const {
  const Node* node = value != kAbsent && value < std::ssize(producers_) ? producers_[value] : nullptr;
  return node != nullptr && !node->removed && has(node->outputs, value) && (op.empty() || is_op(*node, op)) ? node
                                                                                                            : nullptr;
}

std::vector<const Node*> Editor::users(ValueId value) const {
  std::vector<const Node*> found;
  for (const Node* user : users_[value]) {
    if (!user->removed && has(user->inputs, value) && !has(found, user)) found.push_back(user);
  }
  return found;
}

bool Editor::is_output(ValueId value) const { return value < std::ssize(outputs_) && outputs_[value]; }

const Node* Editor::sole_user(ValueId value) const {
  const std::vector<const Node*> all = users(value);
  return all.size() == 1 && !is_output(value) ? all[0] : nullptr;
}

std::optional<double> Editor::scalar(ValueId value) const {
  if (!is_constant(value) || (*this)[value].constant.shape().count() != 1) return std::nullopt;
  return to_doubles((*this)[value].constant.view())[0];
}

ValueId Editor::add_constant(const std::string& name, const Tensor& tensor) {
  changed_ = true;
  const ValueId value = graph_->add_value(name);
  graph_->set_constant(value, tensor);
  users_.resize(graph_->values.size());
  return value;
}

ValueId Editor::add(const std::string& name, Node node) {
  changed_ = true;
  node.name = name;
  if (node.outputs.empty()) node.outputs = {graph_->add_value(name)};
  infer_types(*graph_, node);
  infer_shapes(*graph_, node);
  link(graph_->nodes.emplace_back(std::move(node)));
  return graph_->nodes.back().outputs[0];
}

// Rewrites see nodes as constant so that all changes come through here; the graph's are not.
void Editor::remove(const Node& node) { changed_ = const_cast<Node&>(node).removed = true; }

void Editor::set_input(const Node& node, size_t port, ValueId value) {
  changed_ = true;
  Node& changed = const_cast<Node&>(node);
  changed.inputs.resize(std::max(changed.inputs.size(), port + 1), kAbsent);
  changed.inputs[port] = value;
  users_[value].push_back(&changed);
}

void Editor::redirect(ValueId from, ValueId to) {
  changed_ = true;
  for (Node* user : std::exchange(users_[from], {})) {
    std::ranges::replace(user->inputs, from, to);
    users_[to].push_back(user);
  }
  if (!is_output(from)) return;
  for (Terminal& output : graph_->outputs) output.value = output.value == from ? to : output.value;
  outputs_.resize(graph_->values.size());
  outputs_[to] = true;
}

bool Editor::is_closed(const std::vector<const Node*>& parts, const Node& fused) const {
  for (const Node* part : parts) {
    for (const ValueId output : part->outputs) {
      if (output == kAbsent) continue;
      if (has(fused.inputs, output)) return false;
      if (has(fused.outputs, output)) continue;
      if (is_output(output) || !std::ranges::all_of(users(output), [&](const Node* user) { return has(parts, user); }))
        return false;
    }
  }
  return true;
}

bool Editor::fuse(std::vector<const Node*> parts, Node fused) {
  Node& last = const_cast<Node&>(*parts[0]);
  if (fused.outputs.empty()) fused.outputs = last.outputs;
  if (fused.name.empty()) fused.name = last.name;
  for (const Node* part : parts) {
    fused.min_rank = std::max(fused.min_rank, part->min_rank);
    fused.max_rank = std::min(fused.max_rank, part->max_rank);
  }
  if (!is_closed(parts, fused)) return false;
  try {
    infer_types(*graph_, fused);
  } catch (const Error&) {
    return false;
  }
  // Samples that the parts refuse too say nothing.
  if (!infer_shapes(*graph_, fused) && (*this)[last.outputs[0]].sample) return false;
  fused.unfused = in_order(parts);
  for (const Node* part : parts) remove(*part);
  last = std::move(fused);
  link(last);
  return true;
}

}  // namespace kernelry::graph
