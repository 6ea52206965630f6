// Identity, a Cast to the type that is there already, a Concat of one tensor, an idle Dropout and a Where that
// always takes one side are dropped.
#include "core/copy.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

bool is_idle_dropout(const Editor& editor, const Node& node) {
  if (!is_op(node, "Dropout") || (node.opset > 0 && node.opset < 7 && !node.attr("is_test").truthy())) return false;
  if (node.input(2) != kAbsent && editor.scalar(node.input(2)) != 0) return false;
  const ValueId mask = node.outputs.size() > 1 ? node.outputs[1] : kAbsent;
  return mask == kAbsent || (editor.users(mask).empty() && !editor.is_output(mask));
}

// Only where the shapes are fixed, and show that nothing enlarges that side.
ValueId side_taken(const Editor& editor, const Node& where) {
  constexpr int64_t kLargestCondition = 1 << 16;
  const ValueFacts& condition = editor[where.input(0)];
  if (!condition.is_constant() || condition.constant.shape().count() > kLargestCondition) return kAbsent;
  const List flags = to_list(condition.constant.view());
  const auto set = std::ranges::count_if(flags, &Value::truthy);
  if (set != 0 && set != std::ssize(flags)) return kAbsent;
  const ValueId side = where.input(set != 0 ? 1 : 2);
  const std::optional<Shape>& whole = editor[side].sample;
  const auto fits = [&](ValueId value) {
    const std::optional<Shape>& shape = editor[value].sample;
    if (!editor[value].fixed || !shape || !whole || shape->rank() > whole->rank()) return false;
    return std::equal(shape->begin(), shape->end(), whole->end() - shape->rank(),
                      [](int64_t own, int64_t size) { return own == 1 || own == size; });
  };
  return std::ranges::all_of(where.inputs, fits) ? side : kAbsent;
}

}  // namespace

void drop_no_op(Editor& editor, const Node& node) {
  const bool keeps = is_op(node, "Identity") || is_op(node, "Cast") ||
                     (is_op(node, "Concat") && node.inputs.size() == 1) || is_idle_dropout(editor, node);
  const ValueId same = is_op(node, "Where") ? side_taken(editor, node) : (keeps ? node.inputs[0] : kAbsent);
  if (same == kAbsent || node.outputs.empty() || node.outputs[0] == kAbsent ||
      editor[same].dtype != editor[node.outputs[0]].dtype)
    return;
  editor.redirect(node.outputs[0], same);
  editor.remove(node);
}

}  // namespace kernelry::graph
