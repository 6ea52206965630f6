#include "graph/infer.h"

#include "core/cache_key.h"
#include "core/text.h"
#include "graph/control/control.h"
#include "package/contract.h"
#include "runtime/arguments.h"

namespace kernelry::graph {
namespace {

// It stands for every size that is left open. Not 1, which would broadcast.
constexpr int64_t kSampleSize = 2;

}  // namespace

void infer_inputs(Graph& graph) {
  for (const Terminal& input : graph.inputs) {
    ValueFacts& facts = graph.values[input.value];
    facts.set_type(type_of(input.info));
    if (!input.info.shape || !facts.is_tensor()) continue;
    if (input.info.shape->size() > kMaxRank) fail("the input '{}' has more than {} axes", facts.name, kMaxRank);
    Shape& sample = facts.sample.emplace();
    facts.fixed = !input.loose && std::ranges::all_of(*input.info.shape, &Value::is_number);
    for (const Value& size : *input.info.shape) sample.push_back(size.is_number() ? size.as_int() : kSampleSize);
  }
}

void infer_types(Graph& graph, Node& node) {
  const Package& package = *node.package;
  node.control = control_for(graph, node);
  if (node.control != nullptr) {
    return naming([&] { return node.label(); },
                  [&] {
                    bind_attributes(package, node.attrs);
                    node.control->infer(graph, node);
                  });
  }
  for (auto* ports : {&node.inputs, &node.outputs}) {
    const bool variadic = ports == &node.outputs && package.outputs.back().spec["variadic"].is_defined();
    while (!variadic && !ports->empty() && ports->back() == kAbsent) ports->pop_back();
  }
  naming([&] { return node.label(); },
         [&] {
           std::vector<std::optional<DType>> given;
           for (const ValueId input : node.inputs) {
             if (input != kAbsent && graph.values[input].sequence)
               fail("it needs tensors, but '{}' is a sequence", graph.values[input].name);
             given.push_back(input != kAbsent ? graph.values[input].dtype : std::optional<DType>());
           }
           if (!node.bodies.empty()) fail("the attribute {} cannot be a graph", node.bodies[0].name);
           for (const auto& [name, value] : node.attrs) {
             const std::optional<size_t> port = port_of_attribute(package, name);
             if (port && *port >= given.size()) given.resize(*port + 1);
             if (port) given[*port] = operand_of_value(package, package.inputs[*port], value).layout.dtype;
           }
           const Dict types = bind_types(package, given, bind_attributes(package, node.attrs), node.opset);
           for (size_t i = 0; i < node.outputs.size(); ++i) {
             const DType dtype = dtype_of_port(port_at(package.outputs, i, "outputs"), types);
             if (node.outputs[i] != kAbsent) graph.values[node.outputs[i]].dtype = dtype;
           }
         });
  node.signature.clear();
  append_bytes(node.signature, std::array<int64_t, 2>{reinterpret_cast<intptr_t>(&package), node.opset});
  append_dict(node.signature, node.attrs);
  append_bytes(node.signature, node.outputs.size());
  for (const ValueId output : node.outputs) node.signature += output != kAbsent ? '+' : '-';
}

bool infer_shapes(Graph& graph, const Node& node) {
  std::vector<std::optional<Operand>> operands(node.inputs.size());
  bool fixed = true;
  try {
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (node.inputs[i] == kAbsent) continue;
      const ValueFacts& facts = graph.values[node.inputs[i]];
      const bool by_values = use_of(*node.package, i) == Port::Use::values;
      if (!facts.sample || (by_values && !facts.is_constant())) return true;
      operands[i] = {Layout(facts.dtype, *facts.sample), false, by_values ? values_of(facts.constant) : Value()};
      fixed = fixed && facts.fixed;
    }
    const Request request = kernelry::bind(*node.package, call_of(node, operands, false), Dict{{"kind", "cpu"}});
    check_rank(node, request.outputs);
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      if (node.outputs[i] == kAbsent || node.package->counts) continue;
      graph.values[node.outputs[i]].sample = request.outputs[i].shape;
      graph.values[node.outputs[i]].fixed = fixed;
    }
    return true;
  } catch (const Error&) {
    return false;  // the sample may be unlike real inputs, and a run with those will say what is wrong
  }
}

Call call_of(const Node& node, std::vector<std::optional<Operand>> inputs, bool any_order) {
  Call call{std::move(inputs), {}, node.attrs, node.opset, {}, any_order};
  for (const ValueId output : node.outputs) call.wanted.push_back(output != kAbsent);
  return call;
}

void check_rank(const Node& node, const std::vector<Layout>& outputs) {
  const size_t rank = outputs[0].shape.rank();
  if (rank < node.min_rank || rank > node.max_rank) fail("it does not stand for outputs of rank {}", rank);
}

}  // namespace kernelry::graph
