#include "graph/weights.h"

#include "core/storage.h"
#include "core/strided.h"
#include "graph/initializers.h"
#include "plan/backend.h"

namespace kernelry::graph {

Weights::Weights(Graph& graph) : graph_(&graph), host_needs_(graph.values.size()) {
  for (const Terminal& output : graph.outputs) host_needs_[output.value] = true;
  for (const Node& node : graph.nodes) {
    for_each_form(node, [&](const Node& form) {
      for (size_t i = 0; i < form.inputs.size(); ++i) {
        const ValueId value = form.inputs[i];
        if (value == kAbsent || !graph.values[value].is_constant()) continue;
        if (form.place == Place::webgpu && use_of(*form.package, i) == Port::Use::data) continue;
        host_needs_[value] = true;
        if (needs_alignment(form, i)) graph.values[value].constant = aligned(graph.values[value].constant);
      }
    });
  }
  // Reading the model has touched much of it.
  for (const std::weak_ptr<const Bytes>& file : graph.files) {
    if (const auto bytes = file.lock()) bytes->release(bytes->view());
  }
}

const Tensor& Weights::on_gpu(ValueId value, const Device& gpu) {
  if (const auto found = uploaded_.find(value); found != uploaded_.end()) return found->second;
  Tensor& constant = graph_->values[value].constant;
  const View view = constant.view();
  const View ordered = in_compact_order(view);
  const std::pair place(view.data, bytes_of(view.dtype, ordered.shape.count()));
  Tensor block;
  if (const auto found = blocks_.find(place);
      ordered.is_dense() && found != blocks_.end() && found->second.first.lock() == constant.storage()) {
    block = found->second.second;
  } else {
    block = gpu.backend().upload(view);
    if (ordered.is_dense()) blocks_[place] = {constant.storage(), block};
  }
  host_storage(constant)->rest();
  if (!host_needs_[value]) constant = {block.storage(), compact_layout(view)};
  return uploaded_[value] = {block.storage(), compact_layout(view)};
}

}  // namespace kernelry::graph
