// On a GPU, products of one input with several constant matrices, such as those for q, k and v, become one product,
// whose parts are views. It fills the device better and saves dispatches. A CPU gains nothing for the copy.
#include "core/copy.h"
#include "graph/rewrites/rewrites.h"
#include "plan/gpu_storage.h"

namespace kernelry::graph {
namespace {

// Whether it is x · W + bias and no more, with a constant W whose columns keep the next part aligned.
bool is_lone_product(const Editor& editor, const Node& node, ValueId x) {
  const bool fused =
      is_op(node, "kernelry.FusedMatMul") && node.inputs.size() == 3 && node.attrs == Dict{{"beta", 1.0}};
  if ((!fused && !is_op(node, "MatMul")) || node.input(0) != x || !editor.is_constant(node.input(1))) return false;
  const Tensor& w = editor[node.input(1)].constant;
  if (w.shape().rank() != 2 || w.shape()[1] * static_cast<int64_t>(size_of(w.dtype())) % kGpuAlignment != 0)
    return false;
  return !fused || (editor.is_constant(node.input(2)) && editor[node.input(2)].sample == Shape{w.shape()[1]} &&
                    node.max_rank == kMaxRank);
}

}  // namespace

void join_sibling_products(Editor& editor, const Node& node) {
  // Joined weights stay within a binding at WebGPU's default limits.
  constexpr int64_t kMaxElements = 1 << 25;
  const ValueId x = node.input(0);
  if (editor.target() != "webgpu" || !is_lone_product(editor, node, x)) return;
  const auto shape_of = [&](const Node* product) { return editor[product->input(1)].constant.shape(); };
  std::vector<const Node*> siblings;
  int64_t elements = 0;
  for (const Node* user : editor.users(x)) {
    if (!is_lone_product(editor, *user, x) || shape_of(user)[0] != shape_of(&node)[0] ||
        elements + shape_of(user).count() > kMaxElements)
      continue;
    siblings.push_back(user);
    elements += shape_of(user).count();
  }
  if (siblings.size() < 2) return;

  std::vector<ValueId> weights;
  std::vector<ValueId> biases;
  List sizes;
  std::vector<ValueId> parts;
  for (const Node* sibling : siblings) {
    const int64_t columns = shape_of(sibling)[1];
    weights.push_back(sibling->input(1));
    biases.push_back(sibling->input(2) != kAbsent
                         ? sibling->input(2)
                         : editor.add_constant("0", tensor_of_list({editor[x].dtype, {columns}}, List(columns, 0))));
    sizes.emplace_back(columns);
    parts.push_back(sibling->outputs[0]);
    editor.remove(*sibling);
  }
  const ValueId w = editor.add(node.name + " weights", node_of("Concat", weights, {{"axis", 1}}));
  const ValueId bias = editor.add(node.name + " bias", node_of("Concat", biases, {{"axis", 0}}));
  const ValueId whole = editor.add(node.name + " and its siblings", node_of("kernelry.FusedMatMul", {x, w, bias}));
  Node split = node_of("Split", {whole}, {{"axis", -1}, {"split", sizes}});
  split.outputs = std::move(parts);
  editor.add(node.name + " parts", split);
}

}  // namespace kernelry::graph
