#include "graph/control/control.h"

#include "core/copy.h"
#include "core/text.h"
#include "graph/editor.h"

namespace kernelry::graph {

int64_t only_number(const Tensor& tensor, std::string_view what) {
  const View view = tensor.view();
  if (view.shape.count() != 1) fail("{} is {}, but must have one element", what, to_string(view.shape));
  int64_t number = 0;
  copy_elements(view, DType::int64, &number);
  return number;
}

Tensor scalar_tensor(DType dtype, int64_t number) { return tensor_of_list({dtype, Shape()}, {number}); }

int64_t ControlCall::number(size_t port) const { return only_number(inputs[port], node->package->inputs[port].role); }

const Control* control_for(const Graph& graph, const Node& node) {
  static const Controls kControls = [] {
    Controls all;
    add_sequence_controls(all);
    add_subgraph_controls(all);
    return all;
  }();
  const auto found = kControls.find(node.op());
  if (found == kControls.end() || !node.package->files->embedded()) return nullptr;
  if (is_op(node, "Identity") && (node.input(0) == kAbsent || graph.values[node.input(0)].is_tensor())) return nullptr;
  return &found->second;
}

}  // namespace kernelry::graph
