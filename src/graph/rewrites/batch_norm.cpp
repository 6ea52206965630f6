// A BatchNormalization after a Conv goes into its weights and its bias.
#include <cmath>

#include "core/copy.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

Tensor rounded(const std::vector<double>& values, DType dtype, const Shape& shape) {
  return dense_copy(View(values.data(), shape), dtype);
}

}  // namespace

void fold_batch_norm(Editor& editor, const Node& node) {
  if (!is_op(node, "BatchNormalization")) return;
  const bool old = node.opset > 0 && node.opset < 7;
  const bool trains = node.attr("training_mode").truthy() || (old && !node.attr("is_test").truthy());
  if (trains || node.outputs.size() > 1) return;
  const Node* conv = editor.producer(node.input(0), "Conv");
  if (conv == nullptr || editor.sole_user(node.input(0)) == nullptr || !editor.is_constant(conv->input(1))) return;
  const Tensor& w = editor[conv->input(1)].constant;
  if (w.shape().rank() < 3 || w.shape().count() == 0) return;
  const int64_t channels = w.shape()[0];
  std::vector<std::vector<double>> vectors;
  for (const ValueId input : {node.input(1), node.input(2), node.input(3), node.input(4), conv->input(2)}) {
    if (input != kAbsent && (!editor.is_constant(input) || editor[input].sample != Shape{channels})) return;
    vectors.push_back(input != kAbsent ? to_doubles(editor[input].constant.view()) : std::vector<double>(channels));
  }
  const auto& [scale, shift, mean, variance, bias] =
      std::tie(vectors[0], vectors[1], vectors[2], vectors[3], vectors[4]);
  std::vector<double> weights = to_doubles(w.view());
  host_storage(w)->rest();
  const int64_t each = w.shape().count() / channels;
  for (int64_t channel = 0; channel < channels; ++channel) {
    const double factor = scale[channel] / std::sqrt(variance[channel] + node.attr("epsilon").as_real());
    for (int64_t i = 0; i < each; ++i) weights[channel * each + i] *= factor;
    bias[channel] = (bias[channel] - mean[channel]) * factor + shift[channel];
  }
  // In float16 the products can overflow where the two steps would not.
  const auto overflows = [](double value) { return std::fabs(value) > 65504; };
  if (w.dtype() == DType::float16 && (std::ranges::any_of(weights, overflows) || std::ranges::any_of(bias, overflows)))
    return;
  Node folded = *conv;
  folded.inputs = {conv->input(0), editor.add_constant(conv->name + " weights", rounded(weights, w.dtype(), w.shape())),
                   editor.add_constant(conv->name + " bias", rounded(bias, w.dtype(), {channels}))};
  folded.outputs = node.outputs;
  editor.remove(*conv);
  editor.remove(node);
  editor.add(conv->name, folded);
}

}  // namespace kernelry::graph
