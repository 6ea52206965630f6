// softmax(scale · q · kᵀ + mask) · v becomes kernelry.Attention, which never stores all the scores. The scale may be
// applied to q, to kᵀ or to their product, and the probabilities may have NaN replaced by 0, as PyTorch writes it.
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

// Takes the scalings that only this pattern reads, into `scale`.
ValueId take_scalings(Match& match, ValueId value, double& scale) {
  while (match.editor().sole_user(value) != nullptr) {
    const auto scaling = match.take_scaling(value);
    if (!scaling) break;
    value = scaling->first;
    scale *= scaling->second;
  }
  return value;
}

bool fuse_from_scores(Match match, ValueId scores, ValueId v, ValueId mask, bool zero_undefined) {
  double scale = 1;
  const Node* product = match.take(take_scalings(match, scores, scale), "MatMul");
  if (product == nullptr) return false;
  const bool twice = product->input(0) == product->input(1);
  const ValueId q = twice ? product->input(0) : take_scalings(match, product->input(0), scale);
  const ValueId k = twice ? q : take_scalings(match, product->input(1), scale);
  // Constant keys are the weights of a layer, which a product packs once.
  if (match.editor().is_constant(k)) return false;
  return match.fuse(
      node_of("kernelry.Attention", {q, k, v, mask}, {{"scale", scale}, {"zero_undefined", zero_undefined ? 1 : 0}}));
}

}  // namespace

void fuse_attention(Editor& editor, const Node& node) {
  if (!is_op(node, "MatMul")) return;
  Match match(editor, node);
  ValueId probabilities = node.input(0);
  const Node* where = match.take(probabilities, "Where");
  if (where != nullptr) {
    probabilities = where->input(2);
    const Node* test = match.take(where->input(0), "IsNaN");
    if (test == nullptr || test->input(0) != probabilities || match.scalar(where->input(1)) != 0) return;
  }
  // A 16-bit model may take its softmax in float32, as the kernel does anyway.
  const Node* narrowing = size_of(editor[probabilities].dtype) == 2 ? match.take(probabilities, "Cast") : nullptr;
  const Node* softmax = match.take(narrowing != nullptr ? narrowing->input(0) : probabilities, "Softmax");
  if (softmax == nullptr) return;
  const Node* widening = narrowing != nullptr ? match.take(softmax->input(0), "Cast") : softmax;
  if (widening == nullptr || (narrowing != nullptr && editor[softmax->input(0)].dtype != DType::float32)) return;
  const ValueId scores = widening->input(0);
  const Value& axis = softmax->attr("axis");
  if (!match.need_last_axis(axis.is_number() ? axis.as_int() : (softmax->opset < 13 ? 1 : -1))) return;
  const ValueId v = node.input(1);
  const Node* masked = match.take(scores, "Add");
  if (masked == nullptr) {
    fuse_from_scores(match, scores, v, kAbsent, where != nullptr);
  } else if (!fuse_from_scores(match, masked->input(0), v, masked->input(1), where != nullptr)) {
    fuse_from_scores(match, masked->input(1), v, masked->input(0), where != nullptr);
  }
}

}  // namespace kernelry::graph
