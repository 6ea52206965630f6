// Cuts and joins tensors between a run's stages, on the device where they are. All can be repeated after a MustWait.
#pragma once

#include "graph/program.h"

namespace kernelry::graph {

// The tensor at `index` along the axis, without that axis.
Tensor piece_of(Program& program, const Tensor& tensor, size_t axis, int64_t index);

// Along an axis that they have, or a new one. There must be at least one.
Tensor joined_tensors(Program& program, std::span<const Tensor> tensors, int64_t axis, bool new_axis);

}  // namespace kernelry::graph
