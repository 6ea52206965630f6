// A model as nodes over numbered values.
#pragma once

#include <deque>

#include "core/bytes.h"
#include "kernelry/session.h"
#include "package/package.h"

namespace kernelry::graph {

using ValueId = int32_t;
inline constexpr ValueId kAbsent = -1;

struct ValueFacts {
  std::string name;
  DType dtype = DType::float32;
  Tensor constant = {};
  // A shape that it can have, if one is known; with `fixed`, the only one.
  std::optional<Shape> sample = {};
  bool fixed = false;

  bool is_constant() const { return constant.storage() != nullptr; }
};

enum class Place : uint8_t { host, cpu, webgpu };

struct Node {
  std::string name;
  std::shared_ptr<const Package> package;
  std::vector<ValueId> inputs;
  std::vector<ValueId> outputs;
  Dict attrs = {};
  int64_t opset = 0;  // of ai.onnx; 0 is the newest

  // Rewrites happen before shapes are known. So a fused node keeps the nodes that it stands for, and they run instead
  // whenever its contract refuses the shapes of a run, or its first output's rank is not within these bounds.
  std::vector<Node> unfused = {};
  size_t min_rank = 0;
  size_t max_rank = kMaxRank;

  std::string signature = {};  // equal for nodes that compute the same from the same inputs; infer() sets it
  Place place = Place::host;
  bool removed = false;

  const std::string& op() const { return package->name; }
  ValueId input(size_t port) const { return port < inputs.size() ? inputs[port] : kAbsent; }
  // With its default.
  const Value& attr(std::string_view key) const;
  // For errors: "the node 'n' (ai.onnx.Add)".
  std::string label() const;
};

// An input or an output of the graph.
struct Terminal {
  TensorInfo info;
  ValueId value = kAbsent;
};

struct Graph {
  std::deque<ValueFacts> values;
  std::deque<Node> nodes;  // each after those that it reads
  std::vector<Terminal> inputs;
  std::vector<Terminal> overridable;  // inputs that are constants until they are fed
  std::vector<Terminal> outputs;
  std::vector<std::weak_ptr<const Bytes>> files;  // that constants may lie in

  ValueId add_value(std::string name);
  void set_constant(ValueId value, const Tensor& tensor);

  // Sorts the nodes, and drops those that are removed or that no output needs, with their constants.
  // Throws for a cycle.
  void tidy();
};

// Calls visit(node) for the node and, at any depth, those that it stands for.
template <class AnyNode, class Visit>
void for_each_form(AnyNode& node, const Visit& visit) {
  visit(node);
  for (auto& part : node.unfused) for_each_form(part, visit);
}

}  // namespace kernelry::graph
