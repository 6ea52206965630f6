// A dynamically quantized layer ends in Mul(Cast(MatMulInteger), scale), and perhaps the Add of a bias. The product's
// epilogue does these, with the same roundings.
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void fuse_scaled_integer_product(Editor& editor, const Node& node) {
  constexpr std::string_view kScaled = "kernelry.ScaledMatMulInteger";
  constexpr size_t kScalePort = 4;
  constexpr size_t kBiasPort = 5;
  const bool scales = is_op(node, "Mul");
  if (!scales && !is_op(node, "Add")) return;
  for (size_t side = 0; side < 2; ++side) {
    Match match(editor, node);
    const Node* product = match.take(node.input(side), scales ? "Cast" : kScaled);
    if (scales && product != nullptr) product = match.take(product->input(0), "MatMulInteger");
    const ValueId other = node.input(1 - side);
    if (product == nullptr || product->input(kBiasPort) != kAbsent || (!scales && !editor.is_constant(other))) continue;
    Node fused = node_of(kScaled, product->inputs);
    fused.name = product->name;
    fused.inputs.resize(kBiasPort + 1, kAbsent);
    fused.inputs[scales ? kScalePort : kBiasPort] = other;
    if (match.fuse(fused)) return;
  }
}

}  // namespace kernelry::graph
