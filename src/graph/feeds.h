// Checks what a caller gives to a run against what the model declares.
#pragma once

#include "graph/graph.h"

namespace kernelry::graph {

// One tensor for each of the graph's inputs. Views are borrowed.
std::vector<Tensor> match_feeds(const Graph& graph, const std::vector<Argument>& feeds, const Backend& backend);

size_t output_named(const Graph& graph, std::string_view name);

// The indices of the outputs with those names; of all if there are no names.
std::vector<size_t> match_outputs(const Graph& graph, const std::vector<std::string>& names);

}  // namespace kernelry::graph
