#include "graph/draft.h"

#include "core/text.h"

namespace kernelry::graph {

ValueId Draft::declare(std::string name) {
  const ValueId value = graph.add_value(std::move(name));
  undefined_.insert(value);
  return value;
}

void Draft::define(ValueId value, std::string_view name) {
  if (undefined_.erase(value) == 0) fail("'{}' is defined twice", name);
}

ValueId Draft::reach(const Draft& owner, ValueId value) {
  if (&owner == this || value == kAbsent) return value;
  const ValueId outside = outer_->reach(owner, value);
  const auto [entry, fresh] = captures_.try_emplace(outside);
  if (fresh) entry->second = graph.add_value(outer_->graph.values[outside].name);
  return entry->second;
}

Graph Draft::finish() && {
  for (const Node& node : graph.nodes) {
    for (const ValueId input : node.inputs) {
      if (undefined_.contains(input))
        fail("{} reads '{}', which nothing defines", node.label(), graph.values[input].name);
    }
  }
  for (const Terminal& output : graph.outputs) {
    if (output.value == kAbsent || undefined_.contains(output.value))
      fail("nothing defines the output '{}'", output.info.name);
  }
  unpack_if_read(graph, nibbles);
  graph.tidy();
  return std::move(graph);
}

void Draft::finish_into(Node& node, std::string name) && {
  Subgraph body{std::move(name), nullptr, {}};
  for (const auto& [outside, inside] : captures_) {
    body.captured.push_back(node.captures++);
    node.inputs.push_back(outside);
    Terminal& input = graph.inputs.emplace_back();
    input.info.name = graph.values[inside].name;
    input.value = inside;
  }
  body.graph = std::make_shared<const Graph>(std::move(*this).finish());
  node.bodies.push_back(std::move(body));
}

}  // namespace kernelry::graph
