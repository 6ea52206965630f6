#include "graph/control/pieces.h"

#include "core/strided.h"
#include "core/text.h"

namespace kernelry::graph {
namespace {

// Joining so many at a time bounds a plan's size, and lets long lists repeat one plan.
constexpr size_t kJoinedAtOnce = 128;

Shape spliced(const Shape& shape, size_t axis, size_t dropped, const Shape& added) {
  return joined(joined(axes_of(shape, 0, axis), added), axes_of(shape, axis + dropped, shape.rank()));
}

Tensor concatenated(Program& program, std::span<const Tensor> tensors, int64_t axis) {
  if (tensors.size() > kJoinedAtOnce) {
    std::vector<Tensor> groups;
    for (size_t first = 0; first < tensors.size(); first += kJoinedAtOnce)
      groups.push_back(
          concatenated(program, tensors.subspan(first, std::min(kJoinedAtOnce, tensors.size() - first)), axis));
    return concatenated(program, groups, axis);
  }
  std::vector<std::string> keys(tensors.size());
  std::vector<Argument> arguments;
  for (size_t i = 0; i < tensors.size(); ++i) arguments.push_back({keys[i] = formatted("inputs{}", i), tensors[i]});
  const bool on_host = std::ranges::all_of(tensors, &Tensor::on_host);
  return program.kernel("ai.onnx.Concat", on_host)(arguments, {.attrs = {{"axis", axis}}}).tensors()[0];
}

}  // namespace

Tensor piece_of(Program& program, const Tensor& tensor, size_t axis, int64_t index) {
  const Layout& layout = tensor.layout();
  const Shape shape = spliced(layout.shape, axis, 1, {});
  const Alias alias{spliced(layout.strides, axis, 1, {}), tensor.offset() + index * layout.strides[axis]};
  const Layout viewed(layout.dtype, shape, alias.strides);
  if (tensor.on_host() || (viewed.is_dense() && program.device().backend().takes_view(layout.dtype, alias)))
    return {tensor.storage(), viewed, alias.offset};
  const Results sliced = program.kernel("ai.onnx.Slice", false)(
      {{"data", tensor}, {"starts", Value(index)}, {"ends", Value(index + 1)}, {"axes", Value(axis)}});
  return {sliced.tensors()[0].storage(), {layout.dtype, shape}};
}

Tensor joined_tensors(Program& program, std::span<const Tensor> tensors, int64_t axis, bool new_axis) {
  if (!new_axis) return concatenated(program, tensors, axis);
  const Shape& shape = tensors[0].shape();
  const size_t place = normal_axis(axis, joined(shape, {1}), "the result");
  std::vector<Tensor> raised;
  for (const Tensor& tensor : tensors) {
    if (tensor.shape() != shape)
      fail("the tensors to stack must have one shape, but are {} and {}", to_string(shape), to_string(tensor.shape()));
    const Layout layout(tensor.dtype(), spliced(shape, place, 0, {1}), spliced(tensor.layout().strides, place, 0, {0}));
    raised.emplace_back(tensor.storage(), tensor.layout().is_dense() ? Layout(layout.dtype, layout.shape) : layout,
                        tensor.offset());
  }
  return concatenated(program, raised, static_cast<int64_t>(place));
}

}  // namespace kernelry::graph
