// Identity, a Cast to the type that is there already, and a Concat of one tensor are dropped.
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void drop_no_op(Editor& editor, const Node& node) {
  const bool keeps =
      is_op(node, "Identity") || is_op(node, "Cast") || (is_op(node, "Concat") && node.inputs.size() == 1);
  if (!keeps || editor[node.inputs[0]].dtype != editor[node.outputs[0]].dtype) return;
  editor.redirect(node.outputs[0], node.inputs[0]);
  editor.remove(node);
}

}  // namespace kernelry::graph
