#include "graph/optimize.h"

#include "core/cancellation.h"
#include "graph/infer.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

using Rewrite = void (*)(Editor&, const Node&);

// A pass offers each node in turn to its rewrites. The patterns of an earlier pass may hold those of a later one.
const std::vector<std::vector<Rewrite>>& passes() {
  static const std::vector<std::vector<Rewrite>> kPasses{
      {fuse_gelu, fuse_tanh_gelu, fuse_swish, fuse_norm, fuse_softmax, fuse_matrix_transpose, fold_batch_norm},
      {fuse_attention, reorder_conv_weights, activate_before_reshape},
      {fuse_epilogue, fuse_scaled_integer_product},
      {fuse_skip_norm, fuse_gated_swish, join_sibling_products, join_sibling_quantized_products},
      {fold_constants},
      {widen_residual},
      {fuse_normed_product},
  };
  return kPasses;
}

}  // namespace

void check_graph(Graph& graph) {
  infer_inputs(graph);
  for (Node& node : graph.nodes) infer_types(graph, node);
  for (Terminal& output : graph.outputs) {
    // A result that is declared optional may always have a value.
    const ValueFacts& facts = graph.values[output.value];
    set_type(output.info, {facts.dtype, facts.sequence, facts.optional || output.info.optional});
  }
}

void optimize_graph(Graph& graph, Preparer& cpu, const std::string& target) {
  Editor editor(graph, cpu, target);
  {
    Repeats repeats;
    for (const Node& node : graph.nodes) {
      if (node.control != nullptr) continue;
      fold_constants(editor, node);
      breathe();
      if (!node.removed) drop_no_op(editor, node);
      if (!node.removed) repeats.merge(editor, node);
      if (!node.removed) infer_shapes(graph, node);
    }
  }
  narrow_to_one_row(editor);
  for (const std::vector<Rewrite>& pass : passes()) {
    // Most passes find nothing, and tidying a large graph is mostly waiting for memory.
    if (editor.has_changed_it()) {
      graph.tidy();
      editor = Editor(graph, cpu, target);
    }
    for (size_t i = 0, count = graph.nodes.size(); i < count; ++i) {
      breathe();
      for (const Rewrite rewrite : pass) {
        if (!graph.nodes[i].removed && graph.nodes[i].control == nullptr) rewrite(editor, graph.nodes[i]);
      }
    }
  }
  if (editor.has_changed_it()) graph.tidy();
}

}  // namespace kernelry::graph
