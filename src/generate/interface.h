// What a language model's inputs and outputs are for, by the names that Hugging Face's exports give them.
#pragma once

#include "graph/graph.h"

namespace kernelry::generate {

// Keys or values of one layer: (batch, heads, length, head size).
struct CachePart {
  std::string past;
  std::string present;
  DType dtype = DType::float32;
  int64_t heads = 0;
  int64_t head_size = 0;
};

struct Interface {
  // Throws for a model that is no decoder with a cache.
  explicit Interface(const graph::Graph& graph);

  std::vector<TensorInfo> integers;  // input_ids, and perhaps attention_mask and position_ids
  std::string logits;
  std::vector<CachePart> cache;
  // Whether the model's operators append to a cache that is longer than what it holds.
  bool in_place = true;
};

}  // namespace kernelry::generate
