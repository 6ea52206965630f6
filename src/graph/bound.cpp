#include "graph/bound.h"

#include "core/strided.h"
#include "core/text.h"
#include "graph/feeds.h"
#include "kernelry/sequence.h"
#include "runtime/arguments.h"

namespace kernelry::graph {

std::vector<Bound> match_bound(const Graph& graph, const std::vector<Destination>& given, const Backend& backend) {
  std::vector<Bound> all;
  for (const Destination& destination : given) {
    if (const auto* view = std::get_if<MutableView>(&destination.memory))
      check_memory(destination.key, view->data, *view);
    const Argument argument{destination.key, tensor_of(destination)};
    check_tensors({&argument, 1}, backend);
    const Bound bound{output_named(graph, destination.key), tensor_of(destination)};
    if (const TensorInfo& info = graph.outputs[bound.output].info; info.sequence || info.optional)
      fail("the output '{}' cannot be bound, since it is a sequence or an optional", destination.key);
    if (!bound.memory.layout().is_dense()) fail("the memory for the output '{}' must be dense", destination.key);
    for (const Bound& other : all) {
      if (other.output == bound.output) fail("the output '{}' is bound twice", destination.key);
      if (may_overlap(other.memory, bound.memory))
        fail("the outputs '{}' and '{}' are bound to the same memory", graph.outputs[other.output].info.name,
             destination.key);
    }
    all.push_back(bound);
  }
  return all;
}

void check_fit(const Terminal& output, const Layout& result, const Tensor& memory) {
  if (result.dtype == memory.dtype() && result.shape == memory.shape()) return;
  fail("the output '{}' is {} {}, but is bound to {} {}", output.info.name, name_of(result.dtype),
       to_string(result.shape), name_of(memory.dtype()), to_string(memory.shape()));
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  if (a.storage() == b.storage()) return true;
  if (is_sequence(a)) return std::ranges::any_of(items_of(a), [&](const Tensor& item) { return may_overlap(item, b); });
  if (is_nothing(a)) return false;
  const auto borrowed = [](const Tensor& tensor) { return tensor.on_host() && !host_storage(tensor)->constant(); };
  // A device's own tensors have memory to themselves.
  return a.storage() && b.storage() && borrowed(a) && borrowed(b) && overlap(a.view(), b.view());
}

bool can_write_directly(const Segment& segment, size_t buffer, const std::vector<Tensor>& inputs,
                        const Tensor& memory) {
  const Buffer& result = segment.buffers[buffer];
  // The buffers of the inputs come first.
  for (const Buffer& input : std::span(segment.buffers).first(std::min(inputs.size(), segment.buffers.size()))) {
    if (input.source == Buffer::Source::input && input.last_step > result.first_step &&
        may_overlap(inputs[input.index], memory))
      return false;
  }
  return true;
}

}  // namespace kernelry::graph
