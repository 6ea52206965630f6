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

}  // namespace

std::string activation_of(const Editor& editor, const Node& node) {
  if (is_op(node, "Relu")) return "relu(x)";
  if (is_op(node, "Sigmoid")) return "sigmoid(x)";
  if (is_op(node, "Tanh")) return "tanh(x)";
  if (is_op(node, "Clip")) return clip_of(editor, node);
  if (is_op(node, "Gelu")) return node.attr("approximate") == "tanh" ? "gelu_tanh(x)" : "gelu(x)";
  if (is_op(node, "com.microsoft.FastGelu") && node.inputs.size() == 1) return "gelu_tanh(x)";
  if (is_op(node, "com.microsoft.QuickGelu")) return with_number("swish(x", node.attr("alpha").as_real());
  if (!is_op(node, "com.microsoft.Gelu")) return "";
  const double divisor = node.attr("divisor").as_real();
  return divisor != 0 ? with_number("gelu_div(x", divisor) : with_number("gelu(x", node.attr("factor").as_real());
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
