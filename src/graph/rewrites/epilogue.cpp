// What follows Gemm, MatMul or Conv goes into its epilogue, a node at a time and in this order: a scale or a bias,
// a residual, an activation.
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

constexpr size_t kBias = 2;
constexpr size_t kResidual = 3;

// The product in its fused form, if it can still take more.
std::optional<Node> open_product(const Node* node) {
  if (node == nullptr || node->attr("activation").truthy()) return std::nullopt;
  const bool conv = is_op(*node, "Conv") || is_op(*node, "kernelry.FusedConv");
  if (!conv && !is_op(*node, "MatMul") && !is_op(*node, "Gemm") && !is_op(*node, "kernelry.FusedMatMul"))
    return std::nullopt;
  Node fused = node_of(conv ? "kernelry.FusedConv" : "kernelry.FusedMatMul", node->inputs, node->attrs);
  fused.name = node->name;
  fused.inputs.resize(kResidual + 1, kAbsent);
  if (is_op(*node, "Gemm")) fused.min_rank = fused.max_rank = 2;
  return fused;
}

bool absorb_addend(const Editor& editor, Node& product, ValueId addend) {
  if (product.inputs[kResidual] != kAbsent) return false;
  const bool as_bias =
      is_op(product, "kernelry.FusedMatMul") && product.inputs[kBias] == kAbsent && editor.producer(addend) == nullptr;
  product.inputs[as_bias ? kBias : kResidual] = addend;
  if (as_bias) assign(product.attrs, "beta", 1.0);
  return true;
}

bool absorb_scale(Node& product, double scale) {
  if (product.inputs[kResidual] != kAbsent || !is_op(product, "kernelry.FusedMatMul")) return false;
  for (const char* name : {"alpha", "beta"}) assign(product.attrs, name, product.attr(name).as_real() * scale);
  return true;
}

}  // namespace

void fuse_epilogue(Editor& editor, const Node& node) {
  const std::string activation = activation_of(editor, node);
  if (activation.empty() && !is_op(node, "Add") && !is_op(node, "Mul") && !is_op(node, "Div")) return;
  for (size_t side = 0; side < (activation.empty() ? 2 : 1); ++side) {
    Match match(editor, node);
    std::optional<Node> product = open_product(match.take(node.input(side), {}));
    if (!product) continue;
    if (!activation.empty()) {
      product->attrs.emplace_back("activation", activation);
    } else if (is_op(node, "Add")) {
      if (!absorb_addend(editor, *product, node.input(1 - side))) continue;
    } else {
      const auto scaling = match.take_scaling(node.outputs[0]);
      if (!scaling || !absorb_scale(*product, scaling->second)) continue;
    }
    if (match.fuse(*product)) return;
  }
}

}  // namespace kernelry::graph
