// A graph's constants where its kernels need them. Not thread-safe.
#pragma once

#include <map>

#include "graph/graph.h"

namespace kernelry::graph {

class Weights {
 public:
  // Aligns the constants that the CPU needs aligned. The nodes must have their places.
  explicit Weights(Graph& graph);

  // Uploaded at the first call, after which the host lets go of its copy unless it needs that too.
  const Tensor& on_gpu(ValueId value, const Device& gpu);

 private:
  Graph* graph_;
  std::vector<bool> host_needs_;
  std::map<ValueId, Tensor> uploaded_;
  // Whole blocks of memory by where they were, so that tied weights, one a transpose of the other, share one.
  std::map<std::pair<const void*, uint64_t>, std::pair<std::weak_ptr<Storage>, Tensor>> blocks_;
};

}  // namespace kernelry::graph
