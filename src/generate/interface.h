// What a language model's inputs and outputs are for, by the names that Hugging Face's exports give them.
#pragma once

#include "graph/program.h"

namespace kernelry::generate {

// Keys or values of one layer: (batch, heads, length, head size).
struct CachePart {
  std::string past;
  std::string present;
  std::string whole;  // the input for all its rows, if it grows by rewriting
  DType dtype = DType::float32;
  int64_t heads = 0;
  int64_t head_size = 0;
};

// How the cache gets its new rows.
enum class Growth : uint8_t {
  by_operators,  // which append to a cache that is longer than what it holds
  by_rewriting,  // likewise, in a form of the model that takes its mask padded on the left
  by_copying,    // to a longer tensor at each step
};

struct Interface {
  // Throws for a model that is no decoder with a cache.
  explicit Interface(const graph::Program& program);

  std::vector<TensorInfo> integers;  // input_ids, and perhaps attention_mask and position_ids
  std::string logits;
  bool pruned_head = false;  // whether the model gives them for the last token alone
  std::vector<CachePart> cache;
  Growth growth = Growth::by_copying;
  const graph::Form* form;  // to be run
};

}  // namespace kernelry::generate
