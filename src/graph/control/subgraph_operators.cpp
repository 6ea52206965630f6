// If, Loop, Scan and SequenceMap.
#include "core/sequences.h"
#include "core/strided.h"
#include "core/text.h"
#include "graph/control/pieces.h"
#include "graph/control/turns.h"

namespace kernelry::graph {
namespace {

using Tensors = std::vector<Tensor>;
using Types = std::vector<ValueType>;

constexpr int64_t kMaxTurns = 1 << 20;

void check_turns(int64_t turns) {
  if (turns > kMaxTurns) fail("it would take more than {} turns, which is the limit", kMaxTurns);
}

size_t body_named(const Node& node, std::string_view name) {
  const auto found = std::ranges::find(node.bodies, name, &Subgraph::name);
  if (found == node.bodies.end()) fail("the attribute {} must be a graph", name);
  return found - node.bodies.begin();
}

// Of the node's own inputs from `first` on, which must all be there.
Types input_types(const Graph& graph, const Node& node, size_t first) {
  Types types;
  for (size_t i = first; i < node.own_inputs(); ++i) {
    if (node.inputs[i] == kAbsent) fail("the input {} is missing", i);
    types.push_back(graph.values[node.inputs[i]].type());
  }
  return types;
}

void set_outputs(Graph& graph, const Node& node, std::span<const ValueType> types) {
  if (node.outputs.size() > types.size())
    fail("it has {} outputs, but its subgraph gives {}", node.outputs.size(), types.size());
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) graph.values[node.outputs[i]].set_type(types[i]);
  }
}

void check_type(std::string_view what, const ValueType& type, const ValueType& wanted) {
  if (type.dtype != wanted.dtype || type.sequence != wanted.sequence)
    fail("{} is {}, but must be {}", what, to_string(type), to_string(wanted));
}

void check_port(const Graph& graph, const Node& node, size_t port, DType dtype) {
  if (port < node.own_inputs() && node.inputs[port] != kAbsent)
    check_type(node.package->inputs[port].role, graph.values[node.inputs[port]].type(), {dtype});
}

// The first results are carried to the next turn, and the others are gathered.
void check_results(const Types& results, const Types& carried) {
  if (results.size() < carried.size())
    fail("body has {} outputs, but must have {} or more", results.size(), carried.size());
  for (size_t i = 0; i < results.size(); ++i)
    check_type(formatted("the output {} of body", i), results[i],
               i < carried.size() ? carried[i] : ValueType{results[i].dtype});
}

class Branch final : public Turns {
 public:
  explicit Branch(const ControlCall& call)
      : Turns(call, body_named(*call.node, call.number(0) != 0 ? "then_branch" : "else_branch")) {}

  static void infer(Graph& graph, Node& node) {
    if (input_types(graph, node, 0).size() != 1) fail("it must have one input");
    check_port(graph, node, 0, DType::boolean);
    Types types = infer_body(graph, node, body_named(node, "then_branch"), {});
    const Types others = infer_body(graph, node, body_named(node, "else_branch"), {});
    if (others.size() != types.size()) fail("its branches have {} and {} outputs", types.size(), others.size());
    for (size_t i = 0; i < types.size(); ++i) {
      check_type(formatted("the output {} of else_branch", i), others[i], types[i]);
      types[i].optional = types[i].optional || others[i].optional;
    }
    set_outputs(graph, node, types);
  }

 private:
  std::optional<Tensors> feeds(int64_t turn) override { return turn == 0 ? std::optional(Tensors()) : std::nullopt; }
  void take(Tensors results) override { results_ = std::move(results); }
  Tensors outputs() override { return results_; }

  Tensors results_;
};

// Passes its first results on to the next turn, and keeps the others of all turns.
class Carrying : public Turns {
 protected:
  Carrying(const ControlCall& call, size_t first, size_t count)
      : Turns(call, body_named(*call.node, "body")),
        carried(call.inputs.begin() + static_cast<ptrdiff_t>(first),
                call.inputs.begin() + static_cast<ptrdiff_t>(first + count)) {}

  void carry(std::span<const Tensor> results) {
    std::ranges::copy(results.first(carried.size()), carried.begin());
    for (size_t i = 0; i < gathered.size(); ++i) gathered[i].push_back(results[carried.size() + i]);
  }

  Tensors carried;
  std::vector<Tensors> gathered{std::max(call().node->outputs.size(), carried.size()) - carried.size()};
};

class Loop final : public Carrying {
 public:
  explicit Loop(const ControlCall& call)
      : Carrying(call, std::min<size_t>(call.node->own_inputs(), 2), std::max<size_t>(call.node->own_inputs(), 2) - 2),
        most_(call.has(0) ? call.number(0) : INT64_MAX),
        condition_(call.has(1) ? call.inputs[1] : scalar_tensor(DType::boolean, 1)) {
    if (!call.has(1)) check_turns(most_);
  }

  static void infer(Graph& graph, Node& node) {
    check_port(graph, node, 0, DType::int64);
    check_port(graph, node, 1, DType::boolean);
    Types inputs = input_types(graph, node, 2);
    inputs.insert(inputs.begin(), {{DType::int64}, {DType::boolean}});
    const Types results = infer_body(graph, node, body_named(node, "body"), inputs);
    check_results(results, {inputs.begin() + 1, inputs.end()});
    set_outputs(graph, node, std::span(results).subspan(1));
  }

 private:
  std::optional<Tensors> feeds(int64_t turn) override {
    if (turn >= most_ || (call().has(1) && only_number(condition_, "the condition") == 0)) return std::nullopt;
    check_turns(turn + 1);
    Tensors all{scalar_tensor(DType::int64, turn), condition_};
    all.insert(all.end(), carried.begin(), carried.end());
    return all;
  }

  void take(Tensors results) override {
    condition_ = call().has(1) ? to_host(results[0]) : results[0];
    carry(std::span(results).subspan(1));
  }

  Tensors outputs() override {
    Tensors all = carried;
    for (const Tensors& tensors : gathered) all.push_back(stacked(tensors, all.size() + 1, 0));
    return all;
  }

  int64_t most_;
  Tensor condition_;
};

class Scan final : public Carrying {
 public:
  explicit Scan(const ControlCall& call)
      : Carrying(call, 0, call.node->own_inputs() - call.node->attr("num_scan_inputs").as_int()) {
    for (size_t port = carried.size(); port < call.node->own_inputs(); ++port) {
      const Shape& shape = call.inputs[port].shape();
      axes_.push_back(normal_axis(setting("scan_input_axes", axes_.size()), shape, "a scan input"));
      if (axes_.size() > 1 && shape[axes_.back()] != length_)
        fail("the scan inputs have the lengths {} and {}", length_, shape[axes_.back()]);
      length_ = shape[axes_.back()];
    }
    check_turns(length_);
  }

  static void infer(Graph& graph, Node& node) {
    Types inputs = input_types(graph, node, 0);
    const int64_t scanned = node.attr("num_scan_inputs").as_int();
    if (scanned < 1 || scanned > std::ssize(inputs))
      fail("num_scan_inputs is {}, but must be 1 to {}", scanned, inputs.size());
    for (const ValueType& type : inputs) check_type("an input", type, {type.dtype});
    const Types results = infer_body(graph, node, body_named(node, "body"), inputs);
    inputs.resize(inputs.size() - scanned);
    check_results(results, inputs);
    for (const char* name :
         {"scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"}) {
      const size_t count = std::string_view(name).starts_with("scan_input") ? scanned : results.size() - inputs.size();
      const size_t given = node.attr(name).items().size();
      if (given != 0 && given != count) fail("{} has {} numbers, but must have {}", name, given, count);
    }
    set_outputs(graph, node, results);
  }

 private:
  int64_t setting(std::string_view name, size_t index) const {
    const List& numbers = call().node->attr(name).items();
    return numbers.empty() ? 0 : numbers[index].as_int();
  }

  std::optional<Tensors> feeds(int64_t turn) override {
    if (turn == length_) return std::nullopt;
    Tensors all = carried;
    for (size_t i = 0; i < axes_.size(); ++i) {
      const int64_t index = setting("scan_input_directions", i) != 0 ? length_ - 1 - turn : turn;
      all.push_back(piece_of(*call().program, call().inputs[all.size()], axes_[i], index));
    }
    return all;
  }

  void take(Tensors results) override { carry(results); }

  Tensors outputs() override {
    Tensors all = carried;
    for (size_t i = 0; i < gathered.size(); ++i) {
      Tensors tensors = gathered[i];
      if (setting("scan_output_directions", i) != 0) std::ranges::reverse(tensors);
      all.push_back(stacked(tensors, all.size(), setting("scan_output_axes", i)));
    }
    return all;
  }

  std::vector<size_t> axes_;
  int64_t length_ = 0;
};

class Mapping final : public Carrying {
 public:
  explicit Mapping(const ControlCall& call) : Carrying(call, 0, 0), length_(std::ssize(items_of(call.inputs[0]))) {
    for (const Tensor& input : std::span(call.inputs).first(call.node->own_inputs())) {
      if (is_sequence(input) && input.shape()[0] != length_)
        fail("the sequences have {} and {} tensors", length_, input.shape()[0]);
    }
  }

  static void infer(Graph& graph, Node& node) {
    Types inputs = input_types(graph, node, 0);
    if (inputs.empty() || !inputs[0].sequence) fail("input_sequence must be a sequence");
    for (ValueType& type : inputs) type = {type.dtype};
    Types results = infer_body(graph, node, body_named(node, "body"), inputs);
    check_results(results, {});
    for (ValueType& type : results) type = {type.dtype, true};
    set_outputs(graph, node, results);
  }

 private:
  std::optional<Tensors> feeds(int64_t turn) override {
    if (turn == length_) return std::nullopt;
    Tensors all;
    for (const Tensor& input : std::span(call().inputs).first(call().node->own_inputs()))
      all.push_back(is_sequence(input) ? items_of(input)[turn] : input);
    return all;
  }

  void take(Tensors results) override { carry(results); }

  Tensors outputs() override {
    Tensors all;
    for (const Tensors& tensors : gathered)
      all.push_back(make_sequence(body().outputs[all.size()].info.dtype, tensors));
    return all;
  }

  int64_t length_;
};

template <class Kind>
Control control_of() {
  return {Kind::infer, [](const ControlCall& call) { return std::make_unique<Kind>(call); }};
}

}  // namespace

void add_subgraph_controls(Controls& controls) {
  controls["ai.onnx.If"] = control_of<Branch>();
  controls["ai.onnx.Loop"] = control_of<Loop>();
  controls["ai.onnx.Scan"] = control_of<Scan>();
  controls["ai.onnx.SequenceMap"] = control_of<Mapping>();
}

}  // namespace kernelry::graph
