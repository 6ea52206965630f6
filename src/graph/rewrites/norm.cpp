// d / √(mean(d²) + epsilon), with a scale and a shift if they follow, becomes LayerNormalization where d is x -
// mean(x), and else RMSNormalization. Both compute in float32, so squares that overflow float16 do no harm.
#include "core/copy.h"
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

// Takes a mean over the last axes. It gives its input, and the first of those axes counted from the back.
std::optional<std::pair<ValueId, int64_t>> take_mean(Match& match, ValueId value) {
  const Node* mean = match.take(value, "ReduceMean");
  if (mean == nullptr || !mean->attr("keepdims").truthy()) return std::nullopt;
  const bool constant = match.editor().is_constant(mean->input(1));
  std::vector<int64_t> axes;
  const Value listed = constant ? to_list(match.editor()[mean->input(1)].constant.view()) : mean->attr("axes");
  if (!listed.is(Value::Kind::list) || !listed.truthy()) return std::nullopt;
  for (const Value& axis : listed.as_list()) axes.push_back(axis.as_int());
  std::ranges::sort(axes);
  const auto gap = [](int64_t a, int64_t b) { return a == b || a != b - 1; };
  if (std::ranges::adjacent_find(axes, gap) != axes.end() || !match.need_last_axis(axes.back())) return std::nullopt;
  return std::pair(mean->input(0), -std::ssize(axes));
}

bool take_square(Match& match, ValueId value, ValueId d) {
  if (const Node* power = match.take(value, "Pow")) return power->input(0) == d && match.scalar(power->input(1)) == 2;
  const Node* product = match.take(value, "Mul");
  return product != nullptr && product->input(0) == d && product->input(1) == d;
}

// What the last node divides its input on that side by.
ValueId take_divisor(Match& match, const Node& last, size_t side) {
  if (is_op(last, "Div")) return side == 0 ? last.input(1) : kAbsent;
  if (!is_op(last, "Mul")) return kAbsent;
  if (const Node* reciprocal = match.take(last.input(1 - side), "Reciprocal")) return reciprocal->input(0);
  const Node* quotient = match.take(last.input(1 - side), "Div");
  return quotient != nullptr && match.scalar(quotient->input(0)) == 1 ? quotient->input(1) : kAbsent;
}

// Fuses as much as it can of the Mul and the Add that follow `result`.
bool fuse_with_affine(Editor& editor, const Match& match, ValueId result, Node norm) {
  const bool scaled = norm.inputs.size() > 1;
  const Node* next = editor.sole_user(result);
  if (next != nullptr && norm.inputs.size() < norm.package->inputs.size() && is_op(*next, scaled ? "Add" : "Mul")) {
    const ValueFacts& weights = editor[other_input(*next, result)];
    Match longer = match;
    longer.extend(*next);
    Node more = norm;
    more.inputs.push_back(other_input(*next, result));
    const bool suits = weights.is_constant() || (weights.sample && weights.sample->rank() == 1);
    if (suits && fuse_with_affine(editor, longer, next->outputs[0], more)) return true;
  }
  if (!scaled) norm.inputs.push_back(editor.add_constant("1", tensor_of_list({editor[result].dtype, {}}, {1})));
  return match.fuse(norm);
}

}  // namespace

void fuse_norm(Editor& editor, const Node& node) {
  for (size_t side = 0; side < 2; ++side) {
    Match match(editor, node);
    const ValueId d = node.input(side);
    const Node* root = match.take(take_divisor(match, node, side), "Sqrt");
    if (root == nullptr) continue;
    const auto epsilon = match.with_scalar(match.take(root->input(0), "Add"));
    if (!epsilon) continue;
    const auto variance = take_mean(match, epsilon->first);
    if (!variance || !take_square(match, variance->first, d)) continue;
    Match centred = match;
    const Node* difference = centred.take(d, "Sub");
    const bool layer = difference != nullptr &&
                       take_mean(centred, difference->input(1)) == std::pair(difference->input(0), variance->second);
    const Dict attrs{{"axis", variance->second}, {"epsilon", epsilon->second}};
    fuse_with_affine(
        editor, layer ? centred : match, node.outputs[0],
        layer ? node_of("LayerNormalization", {difference->input(0)}, attrs) : node_of("RMSNormalization", {d}, attrs));
    return;
  }
}

}  // namespace kernelry::graph
