// A node whose inputs are constants, or fixed shapes, is computed now. A view of a constant stays a view.
#include "core/text.h"
#include "graph/initializers.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void fold_constants(Editor& editor, const Node& node) {
  // What is much larger than its inputs is cheaper to compute in each run than to keep.
  constexpr int64_t kMaxGrowth = 1 << 20;
  if (node.package->manifest["random"].truthy()) return;
  std::vector<Tensor> inputs(node.inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (node.inputs[i] == kAbsent) continue;
    const ValueFacts& facts = editor[node.inputs[i]];
    const bool by_shape = use_of(*node.package, i) == Port::Use::shape && facts.fixed;
    if (!by_shape && !facts.is_constant()) return;
    inputs[i] =
        facts.is_constant() ? facts.constant : Tensor(nullptr, Layout(facts.dtype, facts.sample.value_or(Shape())));
  }
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].storage() && needs_alignment(node, i)) inputs[i] = aligned(inputs[i]);
  }
  std::vector<Tensor> outputs;
  try {
    outputs = editor.cpu().evaluate(node, inputs, Outputs::dense_or_views, kMaxGrowth);
  } catch (const Error&) {
    return;  // if that was a fault, a run will report it
  }
  for (const Tensor& input : inputs) {
    if (input.storage()) host_storage(input)->rest();
  }
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) editor.graph().set_constant(node.outputs[i], outputs[i]);
  }
  editor.remove(node);
}

}  // namespace kernelry::graph
