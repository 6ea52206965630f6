// From an ONNX file to a checked graph, with its functions inlined and its Constant nodes as constants.
#pragma once

#include "graph/initializers.h"

namespace kernelry::graph {

// `path` is where external data is looked for, or empty. Throws with all the unsupported operators at once.
Graph import_onnx(const std::shared_ptr<const Bytes>& bytes, const std::string& path, const RemoteFiles& remote = {},
                  const SessionOptions& options = {});

}  // namespace kernelry::graph
