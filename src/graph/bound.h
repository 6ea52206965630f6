// Outputs of a run that the caller has bound to memory of its own, which may be that of a feed.
#pragma once

#include "graph/segment.h"

namespace kernelry::graph {

struct Bound {
  size_t output = 0;  // of the graph
  Tensor memory;
};

// Checks all but their shapes, which only a plan knows.
std::vector<Bound> match_bound(const Graph& graph, const std::vector<Destination>& given, const Backend& backend);

void check_fit(const Terminal& output, const Layout& result, const Tensor& memory);

// Whether writing one could change the other.
bool may_overlap(const Tensor& a, const Tensor& b);

// Whether the steps can write that result straight into `memory`: no later one reads an input that lies there.
bool can_write_directly(const Segment& segment, size_t buffer, const std::vector<Tensor>& inputs, const Tensor& memory);

}  // namespace kernelry::graph
