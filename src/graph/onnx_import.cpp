#include "graph/onnx_import.h"

#include <unordered_map>

#include "core/copy.h"
#include "core/json.h"
#include "graph/draft.h"
#include "graph/onnx_operators.h"
#include "package/bind.h"
#include "package/registry.h"

namespace kernelry::graph {
namespace {

// With functions inlined.
constexpr size_t kMaxNodes = 1 << 20;

struct Frame;

struct Attribute {
  const AttributeProto* proto;
  Frame* home;  // where it is written, which is where a graph's names are looked up
};
using Attributes = std::map<std::string, Attribute>;

// The names of a graph, or of one call of a function.
struct Frame {
  Draft* draft;
  std::string prefix;
  int64_t opset = 0;
  int depth = 0;
  Frame* around = nullptr;  // that has the names which are not in `values`
  Attributes attributes = {};
  std::unordered_map<std::string, ValueId> values = {};
};

ValueId own_value(Frame& frame, const std::string& name) {
  if (name.empty()) return kAbsent;
  const auto [entry, fresh] = frame.values.try_emplace(name);
  if (fresh) entry->second = frame.draft->declare(frame.prefix + name);
  return entry->second;
}

ValueId value_named(Frame& frame, const std::string& name) {
  Frame* owner = &frame;
  while (owner->around != nullptr && !owner->values.contains(name)) owner = owner->around;
  return frame.draft->reach(*owner->draft, own_value(*owner, name));
}

ValueId define(Frame& frame, const std::string& name) {
  const ValueId value = own_value(frame, name);
  if (value != kAbsent) frame.draft->define(value, name);
  return value;
}

void add_constant(Frame& frame, const formats::NamedTensor& constant) {
  if (const ValueId value = define(frame, constant.name); value != kAbsent)
    frame.draft->graph.set_constant(value, constant.tensor);
}

// With references to the function's own replaced. One that the call leaves out is left out.
Attributes attributes_of(Frame& frame, const NodeProto& node) {
  Attributes attributes;
  for (const AttributeProto& attribute : node.attributes) {
    if (attribute.reference.empty()) attributes[attribute.name] = {&attribute, &frame};
    if (const auto found = frame.attributes.find(attribute.reference); found != frame.attributes.end())
      attributes[attribute.name] = found->second;
  }
  return attributes;
}

// For a graph that is written in `home`, and that a node of `frame` runs.
Frame frame_within(Frame& home, const Frame& frame, Draft& draft, std::string prefix) {
  if (frame.depth >= kMaxNesting) fail("subgraphs and calls nest more than {} deep", kMaxNesting);
  return {&draft, std::move(prefix), home.opset, frame.depth + 1, &home, home.attributes};
}

void pass_result(Frame& inner, const std::string& result, Frame& caller, const std::string& name) {
  caller.draft->graph.nodes.push_back({inner.prefix + result,
                                       find_registered("ai.onnx.Identity"),
                                       {value_named(inner, result)},
                                       {define(caller, name)}});
}

void replace_nibbles(Draft& draft, Node& gather) {
  const auto nibbles_at = [&](size_t port) {
    const auto found = draft.nibbles.find(gather.input(port));
    return found != draft.nibbles.end() && found->first != kAbsent ? &found->second : nullptr;
  };
  if (const Nibbles* data = nibbles_at(0)) restate_gather(draft.graph, gather, *data, nibbles_at(3));
}

class Importer {
 public:
  Importer(const std::shared_ptr<const Bytes>& bytes, const std::string& path, const RemoteFiles& remote,
           const SessionOptions& options)
      : model_(bytes->view()), operators_(model_, options), initializers_(bytes, path, remote) {}

  Graph import() && {
    Draft draft;
    Frame frame{&draft, "", model_.opset};
    add_graph(frame, model_.graph);
    Graph graph = std::move(draft).finish();
    graph.files = initializers_.files();
    return graph;
  }

 private:
  void add_graph(Frame& frame, const GraphProto& proto) {
    add_initializers(frame, proto);
    for (const DeclaredTensor& input : proto.inputs) add_input(frame, input);
    add_nodes(frame, proto.nodes);
    for (const DeclaredTensor& output : proto.outputs) {
      if (output.name.empty()) fail("an output has no name");
      if (!output.refusal.empty() && frame.around == nullptr) fail("{}", output.refusal);
      frame.draft->graph.outputs.push_back({output, value_named(frame, output.name)});
    }
  }

  void add_initializers(Frame& frame, const GraphProto& proto) {
    const bool gathers = std::ranges::count(proto.nodes, kQuantizedGather, &NodeProto::op) > 0;
    for (const std::string_view message : proto.initializers) {
      if (const std::optional<Nibbles> nibbles = gathers ? initializers_.nibbles(message) : std::nullopt) {
        frame.draft->nibbles.emplace(define(frame, nibbles->name), *nibbles);
      } else {
        add_constant(frame, initializers_.dense(message));
      }
    }
    for (const std::string_view message : proto.sparse_initializers) add_constant(frame, initializers_.sparse(message));
  }

  // A subgraph's types come from its node, and its shapes may change from turn to turn.
  void add_input(Frame& frame, const DeclaredTensor& input) const {
    const bool inner = frame.around != nullptr;
    if (!input.refusal.empty() && !inner) fail("{}", input.refusal);
    if (input.name.empty() || (input.untyped && !inner)) fail("the input '{}' lacks a name or a type", input.name);
    Graph& graph = frame.draft->graph;
    const ValueId value = own_value(frame, input.name);
    if (frame.draft->nibbles.contains(value)) return;
    if (!graph.values[value].is_constant()) {
      graph.inputs.push_back({input, define(frame, input.name), inner});
    } else if (model_.ir_version >= 4 && !inner) {  // before, every initializer had to be listed as an input
      graph.overridable.push_back({input, value});
    }
  }

  void add_nodes(Frame& frame, const std::vector<NodeProto>& nodes) {
    // First, so that they hide the names around.
    for (const NodeProto& node : nodes) {
      for (const std::string& name : node.outputs) own_value(frame, name);
    }
    for (const NodeProto& node : nodes) add_node(frame, node);
  }

  void add_node(Frame& frame, const NodeProto& proto) {
    if (++visited_ > kMaxNodes) fail("the model has more than {} nodes", kMaxNodes);
    if (const FunctionProto* function = operators_.function_for(proto)) return add_call(frame, proto, *function);
    naming([&] { return formatted("the node '{}{}' ({})", frame.prefix, proto.name, proto.op); },
           [&] {
             if (proto.op == kConstant) {
               add_constant(frame, {proto.outputs.size() == 1 ? proto.outputs[0] : "", constant_of(frame, proto)});
             } else if (proto.op == kInlined) {
               const Attributes attributes = attributes_of(frame, proto);
               const Attribute* body = attributes.empty() ? nullptr : &attributes.begin()->second;
               if (body == nullptr || !body->proto->graph) fail("its attribute must be a graph");
               add_inline(frame, proto, *body->proto->graph, *body->home, body->home->opset);
             } else if (const std::optional<GraphProto> expansion = operators_.expansion_of(proto, frame.opset)) {
               add_inline(frame, proto, *expansion, frame, std::max(frame.opset, kOpsetOfExpansions));
             } else {
               add_operator(frame, proto);
             }
           });
  }

  void add_operator(Frame& frame, const NodeProto& proto) {
    const bool standard = proto.op.starts_with("ai.onnx.");
    if (standard) check_opset(proto.op, frame.opset);
    Node node{frame.prefix + proto.name, operators_.package_for(proto), {}, {}, {}, standard ? frame.opset : 0};
    for (const std::string& name : proto.inputs) node.inputs.push_back(value_named(frame, name));
    for (const std::string& name : proto.outputs) node.outputs.push_back(define(frame, name));
    for (const auto& [name, attribute] : attributes_of(frame, proto)) {
      if (attribute.proto->graph) add_body(frame, node, name, attribute);
      node.attrs.emplace_back(name, attribute.proto->graph ? Value("a graph") : value_of(*attribute.proto));
    }
    if (proto.op == kQuantizedGather) replace_nibbles(*frame.draft, node);
    frame.draft->graph.nodes.push_back(std::move(node));
  }

  void add_body(Frame& frame, Node& node, const std::string& name, const Attribute& attribute) {
    in_context(name, [&] {
      Draft draft(frame.draft);
      Frame inner = frame_within(*attribute.home, frame, draft, "");
      add_graph(inner, *attribute.proto->graph);
      std::move(draft).finish_into(node, name);
    });
  }

  // The graph's nodes take the node's place.
  void add_inline(Frame& frame, const NodeProto& node, const GraphProto& graph, Frame& home, int64_t opset) {
    if (graph.inputs.size() != node.inputs.size() || graph.outputs.size() != node.outputs.size()) {
      fail("its subgraph has {} inputs and {} outputs, but must have {} and {}", graph.inputs.size(),
           graph.outputs.size(), node.inputs.size(), node.outputs.size());
    }
    Frame inner = frame_within(home, frame, *frame.draft, frame.prefix + node.name + "/");
    inner.opset = opset;
    for (size_t i = 0; i < node.inputs.size(); ++i)
      inner.values[graph.inputs[i].name] = value_named(frame, node.inputs[i]);
    add_initializers(inner, graph);
    add_nodes(inner, graph.nodes);
    for (size_t i = 0; i < node.outputs.size(); ++i) pass_result(inner, graph.outputs[i].name, frame, node.outputs[i]);
  }

  void add_call(Frame& caller, const NodeProto& call, const FunctionProto& function) {
    Frame frame{caller.draft, caller.prefix + call.name + "/", function.opset > 0 ? function.opset : caller.opset,
                caller.depth + 1};
    if (frame.depth > kMaxNesting)
      fail("the function {} calls itself, or calls nest more than {} deep", call.op, kMaxNesting);
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
      fail("the node '{}' has more inputs or outputs than its function {}", call.name, call.op);
    }
    frame.attributes = attributes_of(caller, call);
    for (const AttributeProto& fallback : function.defaults)
      frame.attributes.emplace(fallback.name, Attribute{&fallback, &frame});
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      frame.values[function.inputs[i]] = i < call.inputs.size() ? value_named(caller, call.inputs[i]) : kAbsent;
    }
    add_nodes(frame, function.nodes);
    for (size_t i = 0; i < call.outputs.size(); ++i) pass_result(frame, function.outputs[i], caller, call.outputs[i]);
  }

  Value value_of(const AttributeProto& attribute) {
    if (attribute.value.is_defined()) return attribute.value;
    if (!attribute.tensor) fail("the attribute {} is of a kind that is not supported", attribute.name);
    const Tensor tensor = initializers_.dense(*attribute.tensor).tensor;
    return Dict{{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}, {"data", to_list(tensor.view())}};
  }

  Tensor constant_of(Frame& frame, const NodeProto& proto) {
    const auto attributes = attributes_of(frame, proto);
    if (attributes.size() != 1) fail("it needs one attribute, but has {}", attributes.size());
    const std::string& name = attributes.begin()->first;
    const AttributeProto* attribute = attributes.begin()->second.proto;
    if (attribute->tensor) return initializers_.dense(*attribute->tensor).tensor;
    if (attribute->sparse_tensor) return initializers_.sparse(*attribute->sparse_tensor).tensor;
    const bool floats = name.starts_with("value_float");
    if (!floats && !name.starts_with("value_int")) fail("the attribute {} is not supported", name);
    const bool list = attribute->value.is(Value::Kind::list);
    const List numbers = list ? attribute->value.as_list() : List{attribute->value};
    return tensor_of_list({floats ? DType::float32 : DType::int64, list ? Shape{std::ssize(numbers)} : Shape()},
                          numbers);
  }

  ModelProto model_;
  Operators operators_;
  Initializers initializers_;
  size_t visited_ = 0;
};

}  // namespace

Graph import_onnx(const std::shared_ptr<const Bytes>& bytes, const std::string& path, const RemoteFiles& remote,
                  const SessionOptions& options) {
  return Importer(bytes, path, remote, options).import();
}

}  // namespace kernelry::graph
