// What If, Loop, Scan and SequenceMap share: runs of a subgraph, one after the other.
#pragma once

#include "graph/control/control.h"
#include "graph/run.h"

namespace kernelry::graph {

class Turns : public Activity {
 public:
  // `body` counts the node's subgraphs.
  Turns(ControlCall call, size_t body);
  std::optional<std::vector<Tensor>> advance(const StepHook& hook) final;

 protected:
  const ControlCall& call() const { return call_; }
  const Graph& body() const { return body_->graph(); }
  Tensor to_host(const Tensor& tensor);
  // Along a new axis. Without any, the shape is the one that the subgraph's output at `index` is known to have.
  Tensor stacked(std::span<const Tensor> tensors, size_t index, int64_t axis) const;

 private:
  // The subgraph's own inputs for that turn, or nothing if it is not to be. It may be asked twice.
  virtual std::optional<std::vector<Tensor>> feeds(int64_t turn) = 0;
  // The results of a turn. A tensor that it brings to_host() has arrived before the next.
  virtual void take(std::vector<Tensor> results) = 0;
  virtual std::vector<Tensor> outputs() = 0;

  ControlCall call_;
  std::shared_ptr<Program> body_;
  std::vector<Tensor> captured_;
  std::optional<Run> run_;
  bool finished_ = false;  // the run, but for its last download
  bool downloads_ = false;
  int64_t turn_ = 0;
  Recycler memory_;
};

// Checks the subgraph, with these types for its own inputs, and returns its outputs' types.
std::vector<ValueType> infer_body(const Graph& graph, Node& node, size_t body, const std::vector<ValueType>& inputs);

}  // namespace kernelry::graph
