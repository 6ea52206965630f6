// Feeds one sequence of tokens through a language model, whose cache stays on the device. Like a run, it never waits.
#pragma once

#include "generate/interface.h"
#include "graph/model.h"

namespace kernelry::generate {

// Not thread-safe, but several may share a model.
class Decoder {
 public:
  // For at most `capacity` tokens.
  Decoder(std::shared_ptr<graph::Model> model, int64_t capacity);

  // Throws, and changes nothing, if there are none or too many.
  void push(std::vector<int64_t> tokens);
  // Goes on to the next download, which must have arrived before it is called again; so too after a MustWait.
  // False when all tokens are in.
  bool advance();
  // Then, for the token after the last: one row on the host.
  const Tensor& logits() const { return logits_; }

  int64_t length() const { return length_; }
  bool in_place() const { return interface_.growth != Growth::by_copying; }

 private:
  void start_run();
  void end_run(graph::Run& run);
  int64_t mask_length() const;
  Tensor integers_for(const TensorInfo& input) const;
  std::vector<Argument> feeds() const;

  std::shared_ptr<graph::Model> model_;
  Interface interface_;
  std::vector<Tensor> tables_;
  int64_t capacity_;
  int64_t length_ = 0;  // of what the cache holds
  std::vector<Tensor> cache_;
  std::vector<int64_t> pending_;
  Tensor logits_;

  std::optional<graph::Run> run_;
  bool arriving_ = false;  // whether its last download is under way
  int64_t taken_ = 0;      // of the pending tokens
  std::vector<Tensor> next_cache_;
};

}  // namespace kernelry::generate
