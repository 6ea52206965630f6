// On a GPU, a skip norm that only a MatMulNBits reads moves into that, and so does a gate on the halves of the product:
// a step of decoding is bound by its count of dispatches. For more than one token the nodes run as they were.
#include "core/json.h"
#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

// Each workgroup repeats the norm, which beyond this many weights costs more than a dispatch.
constexpr int64_t kMostWeights = 1 << 26;

// Takes the GatedSwish whose factors are the two halves of the product, if there is one.
const Node* take_gate(Match& match, const Node& product) {
  const Editor& editor = match.editor();
  const std::vector<const Node*> halves = editor.users(product.outputs[0]);
  const Node* gate = halves.size() == 2 ? editor.sole_user(halves[0]->outputs[0]) : nullptr;
  if (gate == nullptr || !is_op(*gate, "kernelry.GatedSwish") || gate->attr("alpha").as_real() != 1) return nullptr;
  const int64_t columns = product.attr("N").as_int();
  Match trial = match;
  for (const int64_t half : {0, 1}) {
    const Node* slice = trial.take(gate->input(half), "Slice");
    if (slice == nullptr || slice->inputs != std::vector{product.outputs[0]} || columns % 2 != 0) return nullptr;
    if (slice->attr("axes") != List{-1} || slice->attr("starts") != List{half * columns / 2} ||
        slice->attr("ends") != List{(half + 1) * columns / 2} || lookup(slice->attrs, "steps").is_defined())
      return nullptr;
  }
  trial.extend(*gate);
  match = std::move(trial);
  return gate;
}

}  // namespace

void fuse_normed_product(Editor& editor, const Node& node) {
  if (editor.target() != "webgpu" || !is_op(node, "com.microsoft.MatMulNBits") || node.input(4) != kAbsent) return;
  if (node.attr("N").as_real() * node.attr("K").as_real() > kMostWeights) return;
  Match match(editor, node);
  const Node* wide = match.take(node.input(0), "kernelry.ResidualNorm");
  const Node* norm = wide ? wide : match.take(node.input(0), "com.microsoft.SkipSimplifiedLayerNormalization");
  if (norm == nullptr || norm->outputs[0] != node.input(0) || norm->input(3) != kAbsent) return;
  // Weights that were computed might depend on the sum, which would make a cycle.
  if (std::any_of(node.inputs.begin() + 1, node.inputs.end(), [&](ValueId input) { return editor.producer(input); }))
    return;
  const Node* gate = take_gate(match, node);
  Dict attrs{{"epsilon", norm->attr("epsilon")}, {"gated", gate ? 1 : 0}};
  if (wide != nullptr) attrs.emplace_back("wide_sum", wide->attr("wide_sum"));
  for (const char* name : {"K", "N", "bits", "block_size", "accuracy_level"}) attrs.emplace_back(name, node.attr(name));
  Node fused = node_of(
      "kernelry.NormedMatMulNBits",
      {norm->input(0), node.input(1), node.input(2), norm->input(1), norm->input(2), node.input(5), node.input(3)},
      attrs);
  const size_t sum = wide ? 1 : 3;
  fused.outputs = {(gate ? *gate : node).outputs[0], sum < norm->outputs.size() ? norm->outputs[sum] : kAbsent};
  fused.for_one_row = true;
  match.fuse(fused);
}

}  // namespace kernelry::graph
