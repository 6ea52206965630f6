// x · sigmoid(alpha · x) becomes com.microsoft.QuickGelu. SiLU is the one with an alpha of 1. With a further factor it
// becomes kernelry.GatedSwish.
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void fuse_swish(Editor& editor, const Node& node) {
  for (size_t side = 0; side < 2 && is_op(node, "Mul"); ++side) {
    Match match(editor, node);
    const ValueId x = node.input(side);
    const Node* sigmoid = match.take(node.input(1 - side), "Sigmoid");
    if (sigmoid == nullptr) continue;
    const auto scaling = sigmoid->input(0) == x ? std::pair(x, 1.0) : match.take_scaling(sigmoid->input(0));
    if (scaling && scaling->first == x)
      match.fuse(node_of("com.microsoft.QuickGelu", {x}, {{"alpha", scaling->second}}));
  }
}

void fuse_gated_swish(Editor& editor, const Node& node) {
  for (size_t side = 0; side < 2 && is_op(node, "Mul") && !node.removed; ++side) {
    Match match(editor, node);
    const Node* swish = match.take(node.input(side), "com.microsoft.QuickGelu");
    if (swish == nullptr || node.input(0) == node.input(1)) continue;
    match.fuse(
        node_of("kernelry.GatedSwish", {swish->input(0), node.input(1 - side)}, {{"alpha", swish->attr("alpha")}}));
  }
}

}  // namespace kernelry::graph
