// Which operators a product can apply to its results, and a rewrite that brings them next to it.
#include <cmath>

#include "core/json.h"
#include "core/text.h"
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

// Empty for a number that a formula cannot spell.
std::string with_number(std::string_view start, std::optional<double> number) {
  return number && std::isfinite(*number) && !start.empty() ? formatted("{}, {})", start, real_to_string(*number)) : "";
}

std::string clip_of(const Editor& editor, const Node& node) {
  const auto bound = [&](size_t port, std::string_view name) {
    return node.attr(name).is_number() ? node.attr(name).as_real() : editor.scalar(node.input(port));
  };
  const std::string lower = with_number("min(max(x", bound(1, "min"));
  return with_number(lower, bound(2, "max"));
}

// A function of x and these numbers.
std::string call_with(std::string_view function, std::initializer_list<double> numbers) {
  std::string text = formatted("{}(x", function);
  for (const double number : numbers) {
    if (!std::isfinite(number)) return "";
    text += ", " + real_to_string(number);
  }
  return text + ")";
}

std::string plain_activation_of(const Node& node) {
  static const Dict kFunctions{
      {"Relu", "relu"}, {"Sigmoid", "sigmoid"},   {"Tanh", "tanh"},        {"HardSwish", "hard_swish"},
      {"Mish", "mish"}, {"Softplus", "softplus"}, {"Softsign", "softsign"}};
  for (const auto& [op, function] : kFunctions) {
    if (is_op(node, op)) return call_with(function.as_string(), {});
  }
  const auto real = [&](std::string_view name) { return node.attr(name).as_real(); };
  if (is_op(node, "LeakyRelu")) return call_with("leaky_relu", {real("alpha")});
  if (is_op(node, "ThresholdedRelu")) return call_with("threshold", {real("alpha")});
  if (is_op(node, "HardSigmoid")) return call_with("hard_sigmoid", {real("alpha"), real("beta")});
  if (is_op(node, "Swish") || is_op(node, "com.microsoft.QuickGelu")) return call_with("swish", {real("alpha")});
  if (is_op(node, "Elu")) return call_with("elu", {real("alpha"), 1});
  if (is_op(node, "Celu")) return call_with("elu", {real("alpha"), 1 / real("alpha")});
  if (!is_op(node, "Selu") || !std::isfinite(real("gamma"))) return "";
  const std::string elu = call_with("elu", {real("alpha"), 1});
  return elu.empty() ? "" : formatted("{} * {}", elu, real_to_string(real("gamma")));
}

}  // namespace

std::string activation_of(const Editor& editor, const Node& node) {
  if (is_op(node, "Clip")) return clip_of(editor, node);
  if (is_op(node, "Gelu")) return node.attr("approximate") == "tanh" ? "gelu_tanh(x)" : "gelu(x)";
  if (is_op(node, "com.microsoft.FastGelu") && node.inputs.size() == 1) return "gelu_tanh(x)";
  if (!is_op(node, "com.microsoft.Gelu")) return plain_activation_of(node);
  const double divisor = node.attr("divisor").as_real();
  return divisor != 0 ? call_with("gelu_div", {divisor}) : call_with("gelu", {node.attr("factor").as_real()});
}

// Gemm takes only matrices, so a Reshape often stands between it and its activation.
void activate_before_reshape(Editor& editor, const Node& node) {
  if (node.min_rank > 0 || activation_of(editor, node).empty()) return;
  const Node* reshape = editor.producer(node.input(0), "Reshape");
  if (reshape == nullptr || editor.sole_user(node.input(0)) == nullptr) return;
  if (editor.producer(reshape->input(0), "Gemm") == nullptr || editor.sole_user(reshape->input(0)) == nullptr) return;
  Node activation = node;
  activation.inputs[0] = reshape->input(0);
  activation.outputs.clear();
  activation.unfused.clear();
  Node later = *reshape;
  later.outputs = node.outputs;
  editor.remove(*reshape);
  editor.remove(node);
  later.inputs[0] = editor.add(node.name, activation);
  editor.add(reshape->name, later);
}

}  // namespace kernelry::graph
