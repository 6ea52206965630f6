// Copies an ONNX file into the module's memory without its large weights, which are fetched one by one on their way
// to the device. The module's memory never shrinks.
#pragma once

#include "graph/initializers.h"

namespace kernelry::js {

// The weights become external data at `location`, which stands for `file` itself.
std::string thin_model(const graph::RemoteFile& file, const std::string& location);

}  // namespace kernelry::js
