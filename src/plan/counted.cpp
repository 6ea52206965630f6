#include "plan/counted.h"

namespace kernelry {

Tensor used_part(const Tensor& output, size_t index, const CountedAxes& axes, const Tensor& counts) {
  const std::optional<size_t> axis = index < axes.size() ? axes[index] : std::nullopt;
  if (!axis || !output.storage()) return output;
  Shape shape = output.shape();
  shape[*axis] = std::min<int64_t>(shape[*axis], static_cast<const uint32_t*>(counts.view().data)[index]);
  return {output.storage(), {output.dtype(), shape}, output.offset()};
}

void trim_counted(std::vector<Tensor>& outputs, const CountedAxes& axes, const Tensor& counts) {
  for (size_t i = 0; i + 1 < outputs.size(); ++i) outputs[i] = used_part(outputs[i], i, axes, counts);
  outputs.back() = {};
}

}  // namespace kernelry
