// Images pass between convolutions with each pixel's channels side by side. Weights are stored to match, as
// (taps, input channel, output channel), so that a window is read in long runs.
#include "core/strided.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {

void reorder_conv_weights(Editor& editor, const Node& node) {
  // With fewer, as in a first layer, a row of taps is the longer run.
  constexpr int64_t kLeastChannels = 8;
  if (!is_op(node, "Conv") || !editor.is_constant(node.input(1))) return;
  const Tensor w = editor[node.input(1)].constant;
  const Shape& shape = w.shape();
  if (shape.rank() < 3 || axes_of(shape, 2, shape.rank()).count() <= 1) return;
  const bool depthwise = shape[1] == 1 && node.attr("group") == shape[0];
  if (shape[1] < kLeastChannels && !depthwise) return;
  Shape order;
  for (size_t axis = 2; axis < shape.rank(); ++axis) order.push_back(static_cast<int64_t>(axis));
  order = joined(order, {1, 0});
  const Tensor turned(w.storage(), {w.dtype(), permuted(shape, order), permuted(w.layout().strides, order)},
                      w.offset());
  const Tensor copy = editor.cpu().evaluate(editor.cpu().copier(), {turned}, Outputs::dense)[0];
  host_storage(w)->rest();
  const Tensor reordered(copy.storage(), {w.dtype(), shape, strides_in_order(shape, order)});
  editor.set_input(node, 1, editor.add_constant(editor[node.input(1)].name, reordered));
}

}  // namespace kernelry::graph
