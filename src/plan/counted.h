// Outputs whose size depends on the data. They have room for the most, and a last output tells how much is used.
#pragma once

#include "core/storage.h"
#include "package/bind.h"

namespace kernelry {

// The used part of the output at `index`. `counts` is that last output, on the host; `axes` are the request's.
Tensor used_part(const Tensor& output, size_t index, const CountedAxes& axes, const Tensor& counts);

// The same for all of a call's outputs, in place. The last is replaced by nothing.
void trim_counted(std::vector<Tensor>& outputs, const CountedAxes& axes, const Tensor& counts);

}  // namespace kernelry
