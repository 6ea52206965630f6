// A graph's constants where its kernels need them. Not thread-safe.
#pragma once

#include <map>

#include "core/storage.h"
#include "graph/graph.h"

namespace kernelry::graph {

// Whole blocks of memory on the GPU by where they were, so that tied weights, one a transpose of the other, share one,
// and so do a graph and its subgraphs.
struct Uploads {
  Mutex mutex;
  std::map<std::tuple<const void*, uint64_t, bool>, std::pair<std::weak_ptr<Storage>, Tensor>> blocks;
};

class Weights {
 public:
  // Aligns the constants that the CPU needs aligned. The nodes must have their places.
  Weights(Graph& graph, std::shared_ptr<Uploads> uploads);

  // Uploaded at the first call, after which the host lets go of its copy unless it needs that too.
  // `packed` is for a port that is.
  const Tensor& on_gpu(ValueId value, const Device& gpu, bool packed);

 private:
  Graph* graph_;
  std::vector<bool> host_needs_;
  std::map<std::pair<ValueId, bool>, Tensor> uploaded_;
  std::shared_ptr<Uploads> uploads_;
};

}  // namespace kernelry::graph
