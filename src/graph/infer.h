// What can be known of a graph's values before it runs: always their types, and often a shape that they can have.
#pragma once

#include "graph/graph.h"
#include "package/bind.h"

namespace kernelry::graph {

// Gives the graph's inputs their declared types, and a sample shape where the rank is declared.
void infer_inputs(Graph& graph);

// Sets the node's signature and its outputs' types. Throws, naming the node, for a type or attribute that it refuses.
void infer_types(Graph& graph, Node& node);

// Sets the outputs' sample shapes if those of the inputs are known. False if the node refuses those.
bool infer_shapes(Graph& graph, const Node& node);

// The node's call with these inputs.
Call call_of(const Node& node, std::vector<std::optional<Operand>> inputs, bool any_order);

// Throws if the first output's rank is not one that a fused node stands for.
void check_rank(const Node& node, const std::vector<Layout>& outputs);

}  // namespace kernelry::graph
