// Converts between 64-bit integers and the 32-bit ones that a package's shaders want at a port.
#pragma once

#include "plan/resources.h"

namespace kernelry {

// With `fault`, an element that does not fit is noted there; without, it saturates.
Dispatch conversion(const Resource& from, const Resource& to, const Resource* fault, const Value& device);

}  // namespace kernelry
