// Reads and changes a graph for the rewrites. Operators of ai.onnx are named without their domain.
#pragma once

#include "graph/preparer.h"

namespace kernelry::graph {

// What a node would be, before it has a name and outputs.
Node node_of(std::string_view op, std::vector<ValueId> inputs, Dict attrs = {});
// Never for a package that was given to the session, which is to run as it is.
bool is_op(const Node& node, std::string_view op);

class Editor {
 public:
  // `cpu` computes constants. `target` is the kind of device that the graph is for.
  Editor(Graph& graph, Preparer& cpu, std::string target);

  Graph& graph() const { return *graph_; }
  Preparer& cpu() const { return *cpu_; }
  const std::string& target() const { return target_; }
  bool has_changed_it() const { return changed_; }
  const ValueFacts& operator[](ValueId value) const { return graph_->values[value]; }

  // Null for an input or a constant, or if there is an `op` and the producer is another.
  const Node* producer(ValueId value, std::string_view op = {}) const;
  // Each once.
  std::vector<const Node*> users(ValueId value) const;
  bool is_output(ValueId value) const;
  // Null if the value has several, or is an output.
  const Node* sole_user(ValueId value) const;

  bool is_constant(ValueId value) const { return value != kAbsent && (*this)[value].is_constant(); }
  // Of a constant with one element.
  std::optional<double> scalar(ValueId value) const;

  ValueId add_constant(const std::string& name, const Tensor& tensor);
  // Adds a node with one new output, or else with the outputs that it names, and returns the first.
  ValueId add(const std::string& name, Node node);
  void remove(const Node& node);
  // Makes all that read `from` read `to`. Only before any node is fused.
  void redirect(ValueId from, ValueId to);
  void set_input(const Node& node, size_t port, ValueId value);

  // Puts `fused` in the place of `parts`, of which the first is the last to run. By default it has that one's outputs.
  // It does nothing, and returns false, if another of their results is needed elsewhere, or if `fused` refuses the
  // types or the sample shapes.
  bool fuse(std::vector<const Node*> parts, Node fused);

 private:
  void link(Node& node);
  bool is_closed(const std::vector<const Node*>& parts, const Node& fused) const;

  Graph* graph_;
  Preparer* cpu_;
  std::string target_;
  std::vector<Node*> producers_;
  std::vector<std::vector<Node*>> users_;  // with some that no longer are
  std::vector<bool> outputs_;
  bool changed_ = false;
};

}  // namespace kernelry::graph
