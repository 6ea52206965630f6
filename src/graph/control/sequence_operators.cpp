// The operators of sequences and optionals. A sequence shares its tensors, which stay where they are.
#include "core/json.h"
#include "core/sequences.h"
#include "core/strided.h"
#include "core/text.h"
#include "graph/control/control.h"
#include "graph/control/pieces.h"

namespace kernelry::graph {
namespace {

using Compute = Tensor (*)(const ControlCall&);

class AtOnce final : public Activity {
 public:
  AtOnce(ControlCall call, Compute compute) : call_(std::move(call)), compute_(compute) {}
  std::optional<std::vector<Tensor>> advance(const StepHook& /*hook*/) override { return {{compute_(call_)}}; }

 private:
  ControlCall call_;
  Compute compute_;
};

// What a port holds: a letter for each input, the last for any further ones, and one for the output.
enum Holds : char { kTensor = 't', kSequence = 's', kIndex = 'i', kAnything = '*', kOptional = '?', kBool = 'b' };

void check_input(const ValueFacts& facts, char holds, const Port& port, DType first) {
  if (holds == kAnything) return;
  if (facts.sequence != (holds == kSequence))
    fail("{} must be a {}", port.role, holds == kSequence ? "sequence" : "tensor");
  if (holds == kIndex ? facts.dtype != DType::int64 && facts.dtype != DType::int32 : facts.dtype != first)
    fail("{} is {}, but must be {}", port.role, name_of(facts.dtype),
         holds == kIndex ? "int64 or int32" : name_of(first));
}

// Of the first input, or else as an attribute gives it.
ValueType given_type(const Graph& graph, const Node& node) {
  if (node.input(0) != kAbsent) return graph.values[node.input(0)].type();
  if (node.attr("dtype").is_defined()) return {dtype_of_code(node.attr("dtype").as_int())};
  const Value& type = node.attr("type");
  if (type == Value(nullptr)) fail("it needs an input or the attribute type");
  return {dtype_named(merged("bool", type["dtype"]).as_string()), type["sequence"].truthy()};
}

void infer_holding(Graph& graph, const Node& node, std::string_view inputs, char output) {
  ValueType type = given_type(graph, node);
  for (size_t i = 0; i < std::max(node.inputs.size(), node.package->inputs.size()); ++i) {
    const Port port = port_at(node.package->inputs, i, "inputs");
    if (node.input(i) != kAbsent) {
      check_input(graph.values[node.input(i)], inputs[std::min(i, inputs.size() - 1)], port, type.dtype);
    } else if (!port.optional) {
      fail("the input {} is missing", port.role);
    }
  }
  if (node.outputs.size() != 1 || node.outputs[0] == kAbsent) fail("it must have one output");
  if (output == kIndex || output == kBool) type = {output == kIndex ? DType::int64 : DType::boolean};
  if (output == kTensor || output == kSequence) type = {type.dtype, output == kSequence};
  if (output == kOptional) type.optional = true;
  if (node.op() == "ai.onnx.OptionalGetElement") type.optional = false;
  graph.values[node.outputs[0]].set_type(type);
}

// The input at `port` as a place among `places`. It may count from the back, and without it the place is the last.
size_t position_in(const ControlCall& call, size_t port, int64_t places) {
  const auto length = static_cast<int64_t>(items_of(call.inputs[0]).size());
  const int64_t given = call.has(port) ? call.number(port) : places - 1;
  if (given < -length || given >= places) fail("the position is {}, but the sequence has {} tensors", given, length);
  return given < 0 ? given + length : given;
}

std::vector<Tensor> listed_items(const Tensor& sequence) {
  const std::span<const Tensor> items = items_of(sequence);
  return {items.begin(), items.end()};
}

Tensor inserted(const ControlCall& call) {
  const int64_t length = std::ssize(items_of(call.inputs[0]));
  const auto place = static_cast<int64_t>(position_in(call, 2, length + 1));
  if (place == length) return appended(call.inputs[0], call.inputs[1]);
  std::vector<Tensor> items = listed_items(call.inputs[0]);
  items.insert(items.begin() + static_cast<ptrdiff_t>(place), call.inputs[1]);
  return make_sequence(call.inputs[0].dtype(), std::move(items));
}

Tensor erased(const ControlCall& call) {
  std::vector<Tensor> items = listed_items(call.inputs[0]);
  items.erase(items.begin() + static_cast<ptrdiff_t>(position_in(call, 1, std::ssize(items))));
  return make_sequence(call.inputs[0].dtype(), std::move(items));
}

Tensor item_at(const ControlCall& call) {
  const std::span<const Tensor> items = items_of(call.inputs[0]);
  return items[position_in(call, 1, std::ssize(items))];
}

Tensor concatenation(const ControlCall& call) {
  const std::span<const Tensor> items = items_of(call.inputs[0]);
  if (items.empty()) fail("the sequence is empty");
  return joined_tensors(*call.program, items, call.node->attr("axis").as_int(), call.node->attr("new_axis").truthy());
}

Tensor split_up(const ControlCall& call) {
  const Tensor& whole = call.inputs[0];
  const int64_t length = whole.shape()[normal_axis(call.node->attr("axis").as_int(), whole.shape(), "input")];
  const bool listed = call.has(1) && call.inputs[1].shape().rank() > 0 && call.inputs[1].shape().count() > 0;
  if (length == 0 && !listed) return make_sequence(whole.dtype(), {});
  std::vector<Argument> arguments{{"input", whole}};
  if (call.has(1)) arguments.push_back({"split", call.inputs[1]});
  const Kernel kernel = call.program->kernel(call.node->op(), whole.on_host());
  return make_sequence(whole.dtype(), kernel(arguments, {.attrs = call.node->attrs}).tensors());
}

Tensor element_of(const ControlCall& call) {
  if (is_nothing(call.inputs[0])) fail("the optional has no value");
  return call.inputs[0];
}

}  // namespace

void add_sequence_controls(Controls& controls) {
  const auto add = [&](const std::string& name, std::string_view inputs, char output, Compute compute) {
    controls["ai.onnx." + name] = {
        [=](Graph& graph, Node& node) { infer_holding(graph, node, inputs, output); },
        [=](ControlCall call) { return std::make_unique<AtOnce>(std::move(call), compute); }};
  };
  add("SequenceEmpty", "", kSequence,
      [](const ControlCall& call) { return make_sequence(dtype_of_code(call.node->attr("dtype").as_int()), {}); });
  add("SequenceConstruct", "t", kSequence,
      [](const ControlCall& call) { return make_sequence(call.inputs[0].dtype(), call.inputs); });
  add("SequenceLength", "s", kIndex,
      [](const ControlCall& call) { return scalar_tensor(DType::int64, std::ssize(items_of(call.inputs[0]))); });
  add("SequenceInsert", "sti", kSequence, inserted);
  add("SequenceErase", "si", kSequence, erased);
  add("SequenceAt", "si", kTensor, item_at);
  add("ConcatFromSequence", "s", kTensor, concatenation);
  add("SplitToSequence", "ti", kSequence, split_up);
  add("Identity", "*", kAnything, [](const ControlCall& call) { return call.inputs[0]; });
  add("Optional", "*", kOptional,
      [](const ControlCall& call) { return call.has(0) ? call.inputs[0] : make_nothing(); });
  add("OptionalGetElement", "*", kAnything, element_of);
  add("OptionalHasElement", "*", kBool, [](const ControlCall& call) {
    return scalar_tensor(DType::boolean, call.has(0) && !is_nothing(call.inputs[0]) ? 1 : 0);
  });
}

}  // namespace kernelry::graph
