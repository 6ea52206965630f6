#include "graph/graph.h"

#include <queue>

#include "core/storage.h"
#include "core/text.h"

namespace kernelry::graph {
namespace {

constexpr size_t kNone = SIZE_MAX;

std::vector<size_t> producers_of(const Graph& graph) {
  std::vector<size_t> producers(graph.values.size(), kNone);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    for (const ValueId output : graph.nodes[i].outputs) {
      if (output != kAbsent && !graph.nodes[i].removed) producers[output] = i;
    }
  }
  return producers;
}

// The nodes that outputs need. It also marks the values that they, or their unfused forms, read.
std::vector<bool> needed_nodes(const Graph& graph, const std::vector<size_t>& producers, std::vector<bool>& read) {
  std::vector<bool> needed(graph.nodes.size());
  std::vector<ValueId> pending;
  for (const Terminal& output : graph.outputs) pending.push_back(output.value);
  while (!pending.empty()) {
    const ValueId value = pending.back();
    pending.pop_back();
    if (value == kAbsent || read[value]) continue;
    read[value] = true;
    if (producers[value] == kNone || needed[producers[value]]) continue;
    needed[producers[value]] = true;
    for_each_form(graph.nodes[producers[value]],
                  [&](const Node& form) { pending.insert(pending.end(), form.inputs.begin(), form.inputs.end()); });
  }
  return needed;
}

}  // namespace

void set_type(TensorInfo& info, const ValueType& type) {
  info.dtype = type.dtype;
  info.sequence = type.sequence;
  info.optional = type.optional;
}

std::string to_string(const ValueType& type) {
  return formatted("{}{}", type.sequence ? "a sequence of " : "", name_of(type.dtype));
}

const Value& Node::attr(std::string_view key) const {
  const Value& given = lookup(attrs, key);
  return given.is_defined() ? given : package->manifest["attributes"][key];
}

std::string Node::label() const { return formatted("the node '{}' ({})", name, op()); }

ValueId Graph::add_value(std::string name) {
  values.push_back({std::move(name)});
  return static_cast<ValueId>(values.size() - 1);
}

void Graph::set_constant(ValueId value, const Tensor& tensor) {
  host_storage(tensor)->freeze();
  values[value] = {values[value].name, tensor.dtype(), tensor, tensor.shape(), true};
}

void Graph::tidy() {
  const std::vector<size_t> producers = producers_of(*this);
  std::vector<bool> read(values.size());
  const std::vector<bool> needed = needed_nodes(*this, producers, read);
  for (size_t value = 0; value < values.size(); ++value) {
    if (!read[value]) values[value].constant = {};
  }

  // Of the nodes that are ready the earliest goes first, which keeps the model's own order.
  std::vector<std::vector<size_t>> readers(nodes.size());
  std::vector<size_t> waiting(nodes.size());
  std::priority_queue<size_t, std::vector<size_t>, std::greater<>> ready;
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!needed[i]) continue;
    for (const ValueId input : nodes[i].inputs) {
      if (input == kAbsent || producers[input] == kNone) continue;
      readers[producers[input]].push_back(i);
      ++waiting[i];
    }
    if (waiting[i] == 0) ready.push(i);
  }
  std::deque<Node> sorted;
  while (!ready.empty()) {
    const size_t next = ready.top();
    ready.pop();
    sorted.push_back(std::move(nodes[next]));
    for (const size_t reader : readers[next]) {
      if (--waiting[reader] == 0) ready.push(reader);
    }
  }
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (waiting[i] > 0) fail("the graph has a cycle, which {} waits for", nodes[i].label());
  }
  nodes = std::move(sorted);
}

}  // namespace kernelry::graph
