// A 16-bit sum that only goes from one skip norm to the next stays in float32. A language model adds to it in every
// layer, and its rounding would be most of the logits' error.
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

constexpr size_t kGamma = 2;
constexpr size_t kSum = 3;

ValueId output_of(const Node& node, size_t port) { return port < node.outputs.size() ? node.outputs[port] : kAbsent; }

// The nodes that a fused one stands for would not take the wider type.
bool can_widen(const Editor& editor, const Node& node) {
  return is_op(node, "com.microsoft.SkipSimplifiedLayerNormalization") && node.unfused.empty() &&
         output_of(node, 0) != kAbsent && output_of(node, 1) == kAbsent && output_of(node, 2) == kAbsent &&
         size_of(editor[node.input(kGamma)].dtype) == 2;
}

bool only_goes_on(const Editor& editor, ValueId sum) {
  const auto adds_it = [&](const Node* user) {
    return can_widen(editor, *user) && std::count(user->inputs.begin() + kGamma, user->inputs.end(), sum) == 0;
  };
  return sum != kAbsent && !editor.is_output(sum) && !editor.users(sum).empty() &&
         std::ranges::all_of(editor.users(sum), adds_it);
}

}  // namespace

void widen_residual(Editor& editor, const Node& node) {
  if (!can_widen(editor, node)) return;
  const ValueId sum = output_of(node, kSum);
  const bool wide_sum = only_goes_on(editor, sum);
  const auto is_wide = [&](size_t port) { return editor[node.input(port)].dtype == DType::float32; };
  if (!wide_sum && !is_wide(0) && !is_wide(1)) return;
  Node wide = node_of("kernelry.ResidualNorm", node.inputs,
                      {{"epsilon", node.attr("epsilon")}, {"wide_sum", wide_sum ? 1 : 0}});
  wide.outputs = {node.outputs[0], sum};
  editor.remove(node);
  editor.add(node.name, wide);
}

}  // namespace kernelry::graph
