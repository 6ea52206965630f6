// A model as nodes over numbered values.
#pragma once

#include <deque>

#include "core/bytes.h"
#include "kernelry/session.h"
#include "package/package.h"

namespace kernelry::graph {

using ValueId = int32_t;
inline constexpr ValueId kAbsent = -1;

struct ValueType {
  DType dtype = DType::float32;
  bool sequence = false;
  bool optional = false;
};

inline ValueType type_of(const TensorInfo& info) { return {info.dtype, info.sequence, info.optional}; }
void set_type(TensorInfo& info, const ValueType& type);
// Such as "a sequence of int64".
std::string to_string(const ValueType& type);
using kernelry::to_string;

struct ValueFacts {
  std::string name;
  DType dtype = DType::float32;
  Tensor constant = {};
  // A shape that it can have, if one is known; with `fixed`, the only one.
  std::optional<Shape> sample = {};
  bool fixed = false;
  bool sequence = false;
  bool optional = false;

  bool is_constant() const { return constant.storage() != nullptr; }
  bool is_tensor() const { return !sequence && !optional; }
  ValueType type() const { return {dtype, sequence, optional}; }
  void set_type(const ValueType& type) { *this = {name, type.dtype, {}, {}, false, type.sequence, type.optional}; }
};

enum class Place : uint8_t { host, cpu, webgpu };

struct Control;
struct Graph;
class Program;

struct Subgraph {
  std::string name;  // of its attribute
  std::shared_ptr<const Graph> graph;
  // Its last inputs are values of the graph around it. These are their places among the node's captures.
  std::vector<size_t> captured;
  std::shared_ptr<Program> program = {};  // which then takes the graph's place
};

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
  bool for_one_row = false;  // they also run instead if that output has several rows

  std::vector<Subgraph> bodies = {};
  size_t captures = 0;               // the last inputs, which only the subgraphs read
  const Control* control = nullptr;  // if the session carries it out itself; infer_types() sets it

  std::string signature = {};  // equal for nodes that compute the same from the same inputs; infer_types() sets it
  Place place = Place::host;
  bool removed = false;

  const std::string& op() const { return package->name; }
  ValueId input(size_t port) const { return port < inputs.size() ? inputs[port] : kAbsent; }
  size_t own_inputs() const { return inputs.size() - captures; }
  Port::Use use(size_t port) const { return port < own_inputs() ? use_of(*package, port) : Port::Use::data; }
  // With its default.
  const Value& attr(std::string_view key) const;
  // For errors: "the node 'n' (ai.onnx.Add)".
  std::string label() const;
};

// An input or an output of the graph.
struct Terminal {
  TensorInfo info;
  ValueId value = kAbsent;
  bool loose = false;  // its shape is only one that it can have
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
