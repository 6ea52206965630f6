// With d = x - max(x) along an axis, exp(d) / Σ exp(d) becomes Softmax, and d - log Σ exp(d) becomes LogSoftmax.
#include "core/copy.h"
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

// Takes a reduction that keeps its one axis. It gives its input and that axis.
std::optional<std::pair<ValueId, int64_t>> take_along_axis(Match& match, ValueId value, std::string_view op) {
  const Node* node = match.take(value, op);
  if (node == nullptr || !node->attr("keepdims").truthy()) return std::nullopt;
  const bool constant = match.editor().is_constant(node->input(1));
  const Value axes = constant ? to_list(match.editor()[node->input(1)].constant.view()) : node->attr("axes");
  if (!axes.is(Value::Kind::list) || axes.as_list().size() != 1) return std::nullopt;
  return std::pair(node->input(0), axes.as_list()[0].as_int());
}

}  // namespace

void fuse_softmax(Editor& editor, const Node& node) {
  const bool logarithmic = is_op(node, "Sub");
  if (!logarithmic && !is_op(node, "Div")) return;
  Match match(editor, node);
  const Node* logarithm = logarithmic ? match.take(node.input(1), "Log") : nullptr;
  if (logarithmic && logarithm == nullptr) return;
  const auto sum = take_along_axis(match, logarithmic ? logarithm->input(0) : node.input(1), "ReduceSum");
  if (!sum) return;
  const Node* powers = match.take(sum->first, "Exp");
  if (powers == nullptr || node.input(0) != (logarithmic ? powers->input(0) : sum->first)) return;
  const Node* distances = match.take(powers->input(0), "Sub");
  if (distances == nullptr) return;
  const ValueId x = distances->input(0);
  if (take_along_axis(match, distances->input(1), "ReduceMax") != std::pair(x, sum->second)) return;
  match.fuse(node_of(logarithmic ? "LogSoftmax" : "Softmax", {x}, {{"axis", sum->second}}));
}

}  // namespace kernelry::graph
