// Decides where each node runs, and cuts the graph into stages that a device runs without waiting.
#pragma once

#include "graph/graph.h"

namespace kernelry::graph {

// A stage ends where the device changes, or where a shape depends on what a device has computed. A node that the
// session carries out itself is a stage of its own, on the host, and never the last.
struct Stage {
  struct Input {
    ValueId value;
    bool on_host;  // whether planning needs its elements
  };

  Place place = Place::cpu;
  std::vector<const Node*> nodes;  // those on the host among them
  std::vector<Input> inputs;
  std::vector<ValueId> outputs;
};

// Sets each node's place. Shape arithmetic goes to the host, where it is done once for each plan. Returns warnings
// about what falls back to the CPU; without `fallback` that is an error.
std::vector<std::string> place_nodes(Graph& graph, const Device& device, bool fallback);

std::vector<Stage> stages_of(const Graph& graph);

// Without those outputs, and without the nodes that only they need.
Stage pruned(Stage stage, const std::vector<ValueId>& skipped, size_t values);

}  // namespace kernelry::graph
