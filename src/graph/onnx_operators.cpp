#include "graph/onnx_operators.h"

#include <set>

#include "core/text.h"
#include "package/bind.h"
#include "package/registry.h"

namespace kernelry::graph {
namespace {

constexpr std::string_view kFlexAttention = "ai.onnx.preview.FlexAttention";

// Empty for one that is merely unknown.
std::string_view out_of_scope(std::string_view op) {
  if (op.starts_with("ai.onnx.ml.")) return "ai.onnx.ml";
  if (op.starts_with("ai.onnx.preview.training.")) return "training";
  if (op == "ai.onnx.ImageDecoder") return "image files";
  const bool text =
      op.starts_with("ai.onnx.String") || op == "ai.onnx.RegexFullMatch" || op == "ai.onnx.TfIdfVectorizer";
  return text ? "strings" : "";
}

NodeProto step_of(const NodeProto& whole, std::string_view op, std::vector<std::string> inputs,
                  std::vector<std::string> outputs, std::initializer_list<std::string_view> attributes) {
  NodeProto node{whole.name, std::string(op), "", std::move(inputs), std::move(outputs), {}};
  for (const AttributeProto& attribute : whole.attributes) {
    if (std::ranges::count(attributes, attribute.name) > 0) node.attributes.push_back(attribute);
  }
  return node;
}

std::vector<DeclaredTensor> terminals_named(const std::vector<std::string>& names) {
  std::vector<DeclaredTensor> terminals(names.size());
  for (size_t i = 0; i < names.size(); ++i) terminals[i].name = names[i];
  return terminals;
}

// With a space, so that they hide none of the names that a subgraph may read.
std::vector<std::string> own_names(std::string_view stem, size_t count) {
  std::vector<std::string> names(count);
  for (size_t i = 0; i < count; ++i) names[i] = formatted("{} {}", stem, i);
  return names;
}

GraphProto flex_attention(const NodeProto& node) {
  if (node.inputs.size() != 3 || node.outputs.size() != 1) fail("it must have three inputs and one output");
  const std::vector<std::string> in = own_names("input", 3);
  const std::vector<std::string> made = own_names("step", 5);
  GraphProto graph{.inputs = terminals_named(in), .outputs = terminals_named({made[4]})};
  NodeProto scores = node;
  std::erase_if(scores.attributes, [](const AttributeProto& one) { return one.name.ends_with("_mod"); });
  graph.nodes = {{node.name, "kernelry.FlexScores", "", {in[0], in[1]}, {made[0]}, scores.attributes},
                 step_of(node, kInlined, {made[0]}, {made[1]}, {"score_mod"}),
                 step_of(node, "ai.onnx.Softmax", {made[1]}, {made[2]}, {}),
                 step_of(node, kInlined, {made[2]}, {made[3]}, {"prob_mod"}),
                 step_of(node, "kernelry.FlexValues", {made[3], in[2]}, {made[4]}, {})};
  graph.nodes[2].attributes = {{.name = "axis", .value = -1}};
  for (NodeProto& step : graph.nodes) {
    if (step.op == kInlined && step.attributes.empty()) step.op = "ai.onnx.Identity";
  }
  return graph;
}

// Opset 8's Scan is today's, inside another over the batch.
GraphProto batched_scan(const NodeProto& node) {
  if (node.inputs.empty() || !node.inputs[0].empty()) fail("sequence_lens is not supported");
  const std::vector<std::string> in = own_names("input", node.inputs.size() - 1);
  const std::vector<std::string> out = own_names("output", node.outputs.size());
  GraphProto turn{.inputs = terminals_named(in), .outputs = terminals_named(out)};
  turn.nodes = {step_of(node, node.op, in, out, {"body", "num_scan_inputs", "directions"})};
  for (AttributeProto& one : turn.nodes[0].attributes)
    one.name = one.name == "directions" ? "scan_input_directions" : one.name;
  GraphProto whole{.inputs = terminals_named(in), .outputs = terminals_named(out)};
  whole.inputs.insert(whole.inputs.begin(), terminals_named({"no lengths"})[0]);
  whole.nodes = {step_of(node, node.op, in, out, {})};
  whole.nodes[0].attributes = {{.name = "num_scan_inputs", .value = in.size()},
                               {.name = "body", .graph = std::make_shared<const GraphProto>(std::move(turn))}};
  return whole;
}

}  // namespace

Operators::Operators(const ModelProto& model, const SessionOptions& options) : model_(&model) {
  const auto add = [&](const std::shared_ptr<const Package>& package) {
    if (!given_.emplace(package->name, package).second) fail("two of the packages are called {}", package->name);
  };
  for (const std::string& folder : options.packages) add(find_package(folder));
  for (const Kernel& kernel : options.kernels) add(kernel.shared_package());
  check_all();
}

const FunctionProto* Operators::function_for(const NodeProto& node) const {
  return given_.contains(node.op) ? nullptr : model_->function_for(node);
}

std::shared_ptr<const Package> Operators::package_for(const NodeProto& node) const {
  return given_.contains(node.op) ? given_.at(node.op) : find_registered(node.op);
}

std::optional<GraphProto> Operators::expansion_of(const NodeProto& node, int64_t opset) const {
  if (given_.contains(node.op)) return std::nullopt;
  if (node.op == kFlexAttention) return flex_attention(node);
  if (node.op == "ai.onnx.Scan" && opset < kOpsetOfExpansions) return batched_scan(node);
  return std::nullopt;
}

void Operators::check_all() const {
  std::set<std::string> missing;
  std::set<const FunctionProto*> seen;
  for (std::vector pending{&model_->graph.nodes}; !pending.empty();) {
    const std::vector<NodeProto>& nodes = *pending.back();
    pending.pop_back();
    for (const NodeProto& node : nodes) {
      for (const AttributeProto& attribute : node.attributes) {
        if (attribute.graph) pending.push_back(&attribute.graph->nodes);
      }
      const FunctionProto* function = function_for(node);
      if (function != nullptr && seen.insert(function).second) pending.push_back(&function->nodes);
      if (function != nullptr || node.op == kFlexAttention || package_for(node)) continue;
      const std::string_view field = out_of_scope(node.op);
      missing.insert(field.empty() ? node.op : formatted("{} (out of scope: {})", node.op, field));
    }
  }
  if (!missing.empty()) fail("the model has unsupported operators: {}", join({missing.begin(), missing.end()}));
}

void check_opset(std::string_view op, int64_t opset) {
  // The other old forms differ in attributes or inputs that today's lack, and are refused for those.
  constexpr std::array kChangedAtSeven{"ai.onnx.BatchNormalization", "ai.onnx.Dropout", "ai.onnx.PRelu",
                                       "ai.onnx.Selu"};
  const int64_t oldest = std::ranges::count(kChangedAtSeven, op) > 0 ? 7 : 1;
  if (opset < oldest || opset > kNewestOpset)
    fail("the opset of ai.onnx is {}, but must be {} to {}", opset, oldest, kNewestOpset);
}

}  // namespace kernelry::graph
