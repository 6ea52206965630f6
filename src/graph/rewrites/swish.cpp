// x · sigmoid(alpha · x) becomes com.microsoft.QuickGelu. SiLU is the one with an alpha of 1.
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

}  // namespace kernelry::graph
