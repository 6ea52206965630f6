// Finds the constants of which the CPU only looks up rows, such as a language model's embeddings.
#pragma once

#include "graph/graph.h"

namespace kernelry::graph {

std::vector<Tensor> lookup_tables(const Graph& graph);

}  // namespace kernelry::graph
