// A graph while it is read: the model's own, or a subgraph.
#pragma once

#include <map>
#include <set>

#include "graph/nibbles.h"

namespace kernelry::graph {

class Draft {
 public:
  // `outer` is the graph around a subgraph.
  explicit Draft(Draft* outer = nullptr) : outer_(outer) {}

  Graph graph;
  std::map<ValueId, Nibbles> nibbles;

  // Nodes need not come in order, so a value may be read before it is defined.
  ValueId declare(std::string name);
  void define(ValueId value, std::string_view name);
  // The value of this graph that stands for one of `owner`, which is this graph or one around it.
  ValueId reach(const Draft& owner, ValueId value);

  // Both throw if something that is read is not defined.
  Graph finish() &&;
  // The values that the subgraph reads from outside become the last inputs of the node.
  void finish_into(Node& node, std::string name) &&;

 private:
  Draft* outer_;
  std::set<ValueId> undefined_;
  std::map<ValueId, ValueId> captures_;  // by the outer graph's value
};

}  // namespace kernelry::graph
