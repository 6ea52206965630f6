#include "graph/weights.h"

#include "core/storage.h"
#include "core/strided.h"
#include "graph/initializers.h"
#include "plan/backend.h"
#include "plan/packed.h"

namespace kernelry::graph {

Weights::Weights(Graph& graph, std::shared_ptr<Uploads> uploads)
    : graph_(&graph), host_needs_(graph.values.size()), uploads_(std::move(uploads)) {
  for (const Terminal& output : graph.outputs) host_needs_[output.value] = true;
  std::map<ValueId, bool> first_is_packed;
  for (const Node& node : graph.nodes) {
    for_each_form(node, [&](const Node& form) {
      for (size_t i = 0; i < form.inputs.size(); ++i) {
        const ValueId value = form.inputs[i];
        if (value == kAbsent || !graph.values[value].is_constant()) continue;
        if (form.place == Place::webgpu && use_of(*form.package, i) == Port::Use::data) {
          // One that is wanted in both ways is uploaded twice.
          const bool packed = is_packed(*form.package, i, graph.values[value].constant.dtype());
          if (first_is_packed.try_emplace(value, packed).first->second != packed) host_needs_[value] = true;
          continue;
        }
        host_needs_[value] = true;
        if (form.control != nullptr || needs_alignment(form, i))
          graph.values[value].constant = aligned(graph.values[value].constant);
      }
    });
  }
  // Reading the model has touched much of it.
  for (const std::weak_ptr<const Bytes>& file : graph.files) {
    if (const auto bytes = file.lock()) bytes->release(bytes->view());
  }
}

const Tensor& Weights::on_gpu(ValueId value, const Device& gpu, bool packed) {
  if (const auto found = uploaded_.find({value, packed}); found != uploaded_.end()) return found->second;
  Tensor& constant = graph_->values[value].constant;
  const View view = constant.view();
  const View ordered = packed ? view : in_compact_order(view);
  const Layout layout = packed ? Layout(view.dtype, view.shape) : compact_layout(view);
  const std::tuple place(view.data, bytes_of(view.dtype, ordered.shape.count()), packed);
  Tensor block;
  const std::scoped_lock lock(uploads_->mutex);
  auto& blocks = uploads_->blocks;
  if (const auto found = blocks.find(place);
      ordered.is_dense() && found != blocks.end() && found->second.first.lock() == constant.storage()) {
    block = found->second.second;
  } else {
    block = packed ? gpu.backend().upload_packed(view) : gpu.backend().upload(view);
    if (ordered.is_dense()) blocks[place] = {constant.storage(), block};
  }
  host_storage(constant)->rest();
  if (!host_needs_[value]) constant = {block.storage(), layout};
  return uploaded_[{value, packed}] = {block.storage(), layout};
}

}  // namespace kernelry::graph
