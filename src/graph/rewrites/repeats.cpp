// Exporters compute the same shapes and masks again in every layer.
#include "core/copy.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void Repeats::merge(Editor& editor, const Node& node) {
  // Each use of a small constant is often a copy of its own.
  constexpr int64_t kComparedElements = 16;
  if (node.package->manifest["random"].truthy()) return;
  std::string key = node.signature;
  for (const ValueId input : node.inputs) {
    const bool small = editor.is_constant(input) && editor[input].constant.shape().count() <= kComparedElements;
    if (small) append_layout(key, editor[input].constant.layout(), 'c');
    append_value(key, small ? Value(to_list(editor[input].constant.view())) : Value(input));
  }
  const auto [earlier, fresh] = seen_.emplace(key, &node);
  if (fresh) return;
  for (size_t i = 0; i < node.outputs.size(); ++i) {
    if (node.outputs[i] != kAbsent) editor.redirect(node.outputs[i], earlier->second->outputs[i]);
  }
  editor.remove(node);
}

}  // namespace kernelry::graph
