// The rewrites, each in a file of its own. Each is offered one node, and does nothing unless its pattern is there.
#pragma once

#include <unordered_map>

#include "graph/editor.h"

namespace kernelry::graph {

void fold_constants(Editor& editor, const Node& node);
void drop_no_op(Editor& editor, const Node& node);
void fuse_gelu(Editor& editor, const Node& node);
void fuse_tanh_gelu(Editor& editor, const Node& node);
void fuse_swish(Editor& editor, const Node& node);
void fuse_gated_swish(Editor& editor, const Node& node);
void fuse_norm(Editor& editor, const Node& node);
void fuse_softmax(Editor& editor, const Node& node);
void fuse_skip_norm(Editor& editor, const Node& node);
void widen_residual(Editor& editor, const Node& node);
void fuse_matrix_transpose(Editor& editor, const Node& node);
void fuse_attention(Editor& editor, const Node& node);
void fold_batch_norm(Editor& editor, const Node& node);
void reorder_conv_weights(Editor& editor, const Node& node);
void activate_before_reshape(Editor& editor, const Node& node);
void fuse_epilogue(Editor& editor, const Node& node);
void fuse_scaled_integer_product(Editor& editor, const Node& node);
void join_sibling_products(Editor& editor, const Node& node);
void join_sibling_quantized_products(Editor& editor, const Node& node);
void fuse_normed_product(Editor& editor, const Node& node);

// This one looks at the whole graph.
void narrow_to_one_row(Editor& editor);

// Remembers the nodes that it is offered, and merges one into an earlier that computes the same.
class Repeats {
 public:
  void merge(Editor& editor, const Node& node);

 private:
  std::unordered_map<std::string, const Node*> seen_;
};

}  // namespace kernelry::graph
