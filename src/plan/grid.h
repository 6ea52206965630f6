// From a pass's `dispatch`, evaluated, to its workgroups along each axis.
#pragma once

#include <array>

#include "kernelry/value.h"

namespace kernelry {

// Past the limit of one axis the work spills into y, so some workgroups have nothing to do. They are few, unless
// `full_rows` makes x the limit itself, which shaders of spec 1.0 may count on.
std::array<uint32_t, 3> workgroup_grid(const Value& dispatch, const Value& device, bool full_rows);

}  // namespace kernelry
