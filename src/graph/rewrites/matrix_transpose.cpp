// PyTorch transposes the matrices of a batch by folding the batch into one axis, transposing, and unfolding it.
// Folding a strided tensor would copy it, while the three steps as one are a view.
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void fuse_matrix_transpose(Editor& editor, const Node& node) {
  if (!is_op(node, "Reshape")) return;
  Match match(editor, node);
  const Node* transpose = match.take(node.input(0), "Transpose");
  if (transpose == nullptr || transpose->attr("perm") != List{0, 2, 1}) return;
  const Node* fold = match.take(transpose->input(0), "Reshape");
  if (fold == nullptr || fold->attr("allowzero").truthy() || node.attr("allowzero").truthy()) return;
  match.fuse(node_of("kernelry.MatrixTranspose", {fold->input(0), fold->input(1), node.input(1)}));
}

}  // namespace kernelry::graph
