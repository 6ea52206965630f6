// A sum that a norm reads is taken inside it, and is also written out if others need it.
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void fuse_skip_norm(Editor& editor, const Node& node) {
  const bool layer = is_op(node, "LayerNormalization");
  if (!layer && !is_op(node, "RMSNormalization") && !is_op(node, "SimplifiedLayerNormalization")) return;
  Match match(editor, node);
  const ValueId sum = node.input(0);
  const Node* add = match.take(sum, "Add");
  if (add == nullptr || node.outputs.size() > 1 || !match.need_last_axis(node.attr("axis").as_int())) return;
  if (editor[sum].dtype != editor[node.outputs[0]].dtype) return;
  // Weights that were computed might depend on the sum, which would make a cycle.
  const bool shared = editor.sole_user(sum) == nullptr;
  if (shared && (editor.producer(node.input(1)) != nullptr || editor.producer(node.input(2)) != nullptr)) return;
  // The first input must have the whole shape.
  const size_t first = editor.is_constant(add->input(0)) ? 1 : 0;
  for (const size_t side : {first, 1 - first}) {
    Node fused = node_of(
        layer ? "com.microsoft.SkipLayerNormalization" : "com.microsoft.SkipSimplifiedLayerNormalization",
        {add->input(side), add->input(1 - side), node.input(1), node.input(2)}, {{"epsilon", node.attr("epsilon")}});
    fused.outputs = {node.outputs[0], kAbsent, kAbsent, shared ? sum : kAbsent};
    if (match.fuse(fused)) return;
  }
}

}  // namespace kernelry::graph
