#include "graph/onnx_import.h"

#include <set>
#include <unordered_map>

#include "core/copy.h"
#include "core/json.h"
#include "graph/onnx_proto.h"
#include "package/bind.h"
#include "package/registry.h"

namespace kernelry::graph {
namespace {

constexpr int64_t kOldestOpset = 7;
// With functions inlined.
constexpr size_t kMaxNodes = 1 << 20;
constexpr std::string_view kConstant = "ai.onnx.Constant";

// What a model's nodes stand for.
class Operators {
 public:
  Operators(const ModelProto& model, const std::vector<std::string>& folders) : model_(&model) {
    for (const std::string& folder : folders) {
      const std::shared_ptr<const Package> package = find_package(folder);
      if (!given_.emplace(package->name, package).second) fail("two of the packages are called {}", package->name);
    }
  }

  // Both are null if there is none.
  const FunctionProto* function_for(const NodeProto& node) const {
    return given_.contains(node.op) ? nullptr : model_->function_for(node);
  }
  std::shared_ptr<const Package> package_for(const NodeProto& node) const {
    return given_.contains(node.op) ? given_.at(node.op) : find_registered(node.op);
  }

 private:
  const ModelProto* model_;
  std::map<std::string, std::shared_ptr<const Package>> given_;
};

void check_operators(const ModelProto& model, const Operators& operators) {
  std::set<std::string> missing;
  std::set<const FunctionProto*> seen;
  for (std::vector pending{&model.nodes}; !pending.empty();) {
    const std::vector<NodeProto>& nodes = *pending.back();
    pending.pop_back();
    for (const NodeProto& node : nodes) {
      const FunctionProto* function = operators.function_for(node);
      if (function != nullptr && seen.insert(function).second) pending.push_back(&function->nodes);
      if (function == nullptr && node.op != kConstant && !operators.package_for(node)) missing.insert(node.op);
    }
  }
  if (!missing.empty()) fail("the model has unsupported operators: {}", join({missing.begin(), missing.end()}));
}

// The graph's names, or those of one call of a function.
struct Frame {
  std::string prefix;
  int64_t opset = 0;
  int depth = 0;
  std::unordered_map<std::string, ValueId> values = {};
  std::map<std::string, const AttributeProto*> attributes = {};
};

class Importer {
 public:
  Importer(const std::shared_ptr<const Bytes>& bytes, const std::string& path, const RemoteFiles& remote,
           const std::vector<std::string>& packages)
      : model_(bytes->view()), operators_(model_, packages), initializers_(bytes, path, remote) {}

  Graph import() && {
    check_operators(model_, operators_);
    Frame frame{"", model_.opset};
    for (const std::string_view message : model_.initializers) add_constant(frame, initializers_.dense(message));
    for (const std::string_view message : model_.sparse_initializers)
      add_constant(frame, initializers_.sparse(message));
    for (const std::string_view message : model_.inputs) add_input(frame, DeclaredTensor(message));
    for (const NodeProto& node : model_.nodes) add_node(frame, node);
    for (const std::string_view message : model_.outputs) {
      const DeclaredTensor output(message);
      if (output.name.empty()) fail("an output has no name");
      graph_.outputs.push_back({output, value_named(frame, output.name)});
    }
    check_defined();
    graph_.files = initializers_.files();
    graph_.tidy();
    return std::move(graph_);
  }

 private:
  // Nodes need not come in order, so a name may be read before it is defined.
  ValueId value_named(Frame& frame, const std::string& name) {
    if (name.empty()) return kAbsent;
    const auto [entry, fresh] = frame.values.try_emplace(name);
    if (fresh) entry->second = graph_.add_value(frame.prefix + name);
    defined_.resize(graph_.values.size());
    return entry->second;
  }

  ValueId define(Frame& frame, const std::string& name) {
    const ValueId value = value_named(frame, name);
    if (value == kAbsent) return value;
    if (defined_[value]) fail("'{}' is defined twice", name);
    defined_[value] = true;
    return value;
  }

  void check_defined() const {
    for (const Node& node : graph_.nodes) {
      for (const ValueId input : node.inputs) {
        if (input != kAbsent && !defined_[input])
          fail("{} reads '{}', which nothing defines", node.label(), graph_.values[input].name);
      }
    }
    for (const Terminal& output : graph_.outputs) {
      if (!defined_[output.value]) fail("nothing defines the output '{}'", output.info.name);
    }
  }

  void add_constant(Frame& frame, const formats::NamedTensor& constant) {
    if (const ValueId value = define(frame, constant.name); value != kAbsent)
      graph_.set_constant(value, constant.tensor);
  }

  void add_input(Frame& frame, const DeclaredTensor& input) {
    if (input.name.empty() || input.untyped) fail("the input '{}' lacks a name or a type", input.name);
    const ValueId value = value_named(frame, input.name);
    if (!graph_.values[value].is_constant()) {
      graph_.inputs.push_back({input, define(frame, input.name)});
    } else if (model_.ir_version >= 4) {  // before, every initializer had to be listed as an input
      graph_.overridable.push_back({input, value});
    }
  }

  // With references to the function's own replaced. One that the call leaves out is left out.
  static std::map<std::string, const AttributeProto*> attributes_of(const Frame& frame, const NodeProto& node) {
    std::map<std::string, const AttributeProto*> attributes;
    for (const AttributeProto& attribute : node.attributes) {
      if (attribute.reference.empty()) attributes[attribute.name] = &attribute;
      if (const auto found = frame.attributes.find(attribute.reference); found != frame.attributes.end()) {
        attributes[attribute.name] = found->second;
      }
    }
    return attributes;
  }

  void add_node(Frame& frame, const NodeProto& proto) {
    if (++visited_ > kMaxNodes) fail("the model has more than {} nodes", kMaxNodes);
    if (const FunctionProto* function = operators_.function_for(proto)) return add_call(frame, proto, *function);
    naming(
        [&] { return formatted("the node '{}{}' ({})", frame.prefix, proto.name, proto.op); },
        [&] {
          if (proto.op == kConstant)
            return add_constant(frame, {proto.outputs.size() == 1 ? proto.outputs[0] : "", constant_of(frame, proto)});
          const bool standard = proto.op.starts_with("ai.onnx.");
          if (standard && (frame.opset < kOldestOpset || frame.opset > kNewestOpset)) {
            fail("the opset of ai.onnx is {}, but must be {} to {}", frame.opset, kOldestOpset, kNewestOpset);
          }
          Node node{frame.prefix + proto.name, operators_.package_for(proto), {}, {}, {}, standard ? frame.opset : 0};
          for (const std::string& name : proto.inputs) node.inputs.push_back(value_named(frame, name));
          for (const std::string& name : proto.outputs) node.outputs.push_back(define(frame, name));
          for (const auto& [name, attribute] : attributes_of(frame, proto))
            node.attrs.emplace_back(name, value_of(*attribute));
          graph_.nodes.push_back(std::move(node));
        });
  }

  Value value_of(const AttributeProto& attribute) {
    if (attribute.value.is_defined()) return attribute.value;
    if (!attribute.tensor) fail("the attribute {} is of a kind that is not supported", attribute.name);
    const Tensor tensor = initializers_.dense(*attribute.tensor).tensor;
    return Dict{{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}, {"data", to_list(tensor.view())}};
  }

  Tensor constant_of(const Frame& frame, const NodeProto& proto) {
    const auto attributes = attributes_of(frame, proto);
    if (attributes.size() != 1) fail("it needs one attribute, but has {}", attributes.size());
    const auto& [name, attribute] = *attributes.begin();
    if (attribute->tensor) return initializers_.dense(*attribute->tensor).tensor;
    if (attribute->sparse_tensor) return initializers_.sparse(*attribute->sparse_tensor).tensor;
    const bool floats = name.starts_with("value_float");
    if (!floats && !name.starts_with("value_int")) fail("the attribute {} is not supported", name);
    const bool list = attribute->value.is(Value::Kind::list);
    const List numbers = list ? attribute->value.as_list() : List{attribute->value};
    return tensor_of_list({floats ? DType::float32 : DType::int64, list ? Shape{std::ssize(numbers)} : Shape()},
                          numbers);
  }

  void add_call(Frame& caller, const NodeProto& call, const FunctionProto& function) {
    Frame frame{caller.prefix + call.name + "/", function.opset > 0 ? function.opset : caller.opset, caller.depth + 1};
    if (frame.depth > kMaxNesting)
      fail("the function {} calls itself, or calls nest more than {} deep", call.op, kMaxNesting);
    if (call.inputs.size() > function.inputs.size() || call.outputs.size() > function.outputs.size()) {
      fail("the node '{}' has more inputs or outputs than its function {}", call.name, call.op);
    }
    frame.attributes = attributes_of(caller, call);
    for (const AttributeProto& fallback : function.defaults) frame.attributes.emplace(fallback.name, &fallback);
    for (size_t i = 0; i < function.inputs.size(); ++i) {
      frame.values[function.inputs[i]] = i < call.inputs.size() ? value_named(caller, call.inputs[i]) : kAbsent;
    }
    for (const NodeProto& node : function.nodes) add_node(frame, node);
    for (size_t i = 0; i < call.outputs.size(); ++i) {
      graph_.nodes.push_back({frame.prefix + function.outputs[i],
                              find_registered("ai.onnx.Identity"),
                              {value_named(frame, function.outputs[i])},
                              {define(caller, call.outputs[i])}});
    }
  }

  ModelProto model_;
  Operators operators_;
  Initializers initializers_;
  Graph graph_;
  std::vector<bool> defined_;
  size_t visited_ = 0;
};

}  // namespace

Graph import_onnx(const std::shared_ptr<const Bytes>& bytes, const std::string& path, const RemoteFiles& remote,
                  const std::vector<std::string>& packages) {
  return Importer(bytes, path, remote, packages).import();
}

}  // namespace kernelry::graph
