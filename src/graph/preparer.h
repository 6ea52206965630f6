// Binds and plans nodes for one device, each distinct call once. A model's layers are alike, so few calls are distinct.
#pragma once

#include "core/lru_cache.h"
#include "graph/graph.h"
#include "plan/backend.h"

namespace kernelry::graph {

struct Prepared {
  std::string refusal;  // if it is not empty, nothing else counts
  std::vector<Layout> outputs;
  CountedAxes counted;
  std::vector<Alias> aliases;        // if there are any, nothing needs to run
  std::vector<size_t> dense_inputs;  // that are strided, but must not be
  std::string variant;
  Call call;
  std::unique_ptr<Executable> executable;
};

// How a call's outputs may lie.
enum class Outputs : uint8_t { dense, dense_or_views, anyhow };

// Not thread-safe.
class Preparer {
 public:
  explicit Preparer(Device device);

  const Device& device() const { return device_; }
  Backend& backend() const { return device_.backend(); }

  // It throws nothing: what goes wrong is the result's `refusal`.
  std::shared_ptr<const Prepared> prepare(const Node& node, std::vector<std::optional<Operand>> inputs,
                                          Outputs outputs);

  // A node that makes a dense copy of its input.
  const Node& copier() const { return copier_; }

  // On the CPU, at once. An input that is used for its shape needs no storage, and an absent one is ignored.
  // Throws, naming the node, also if the outputs would have more than `max_elements` that no input has.
  std::vector<Tensor> evaluate(const Node& node, const std::vector<Tensor>& inputs, Outputs outputs,
                               int64_t max_elements = INT64_MAX);

 private:
  Prepared make(const Node& node, std::vector<std::optional<Operand>> inputs, Outputs outputs) const;

  Device device_;
  Node copier_;
  std::string key_;
  LruCache<std::shared_ptr<const Prepared>> cache_{2048};
};

}  // namespace kernelry::graph
