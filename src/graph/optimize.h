// Checks a graph's types and, if asked, rewrites it.
#pragma once

#include "graph/editor.h"

namespace kernelry::graph {

void check_graph(Graph& graph);
void optimize_graph(Graph& graph, Preparer& cpu, const std::string& target);

}  // namespace kernelry::graph
