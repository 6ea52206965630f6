// Binding for manifests of spec 1.0, whose expressions see the outputs and the types of WebGPU from the start.
#pragma once

#include "package/bind.h"

namespace kernelry {

Request bind_launch(const Package& package, const Call& call, const Value& device);

// The type that the shaders see at a port whose tensor has `dtype`.
DType port_storage(const Port& port, DType dtype, const Value& device);

}  // namespace kernelry
