// A loaded model: its program, and one more for each set of defaults that feeds override. Thread-safe.
#pragma once

#include "graph/run.h"

namespace kernelry::graph {

class Model {
 public:
  Model(Graph graph, Device device, const SessionOptions& options);

  // Checks the feeds. No names ask for all outputs.
  Run start(const std::vector<std::string>& names, const std::vector<Argument>& feeds, Destined destined,
            const std::vector<Destination>& bound = {});
  // In that form of program(), with the results on the host.
  Run start(const Form& form, const std::vector<std::string>& names, const std::vector<Argument>& feeds,
            const std::vector<Destination>& bound);

  const Program& program() const { return *program_; }
  const std::vector<TensorInfo>& inputs() const { return inputs_; }
  const std::vector<TensorInfo>& outputs() const { return outputs_; }
  const std::vector<TensorInfo>& overridable() const { return overridable_; }

 private:
  std::shared_ptr<Program> program_for(const std::vector<Argument>& feeds);

  Device device_;
  SessionOptions options_;
  std::vector<TensorInfo> overridable_;
  Graph original_;  // only if there are any
  std::shared_ptr<Program> program_;
  std::vector<TensorInfo> inputs_;
  std::vector<TensorInfo> outputs_;
  Mutex mutex_;
  LruCache<std::shared_ptr<Program>> overridden_{4};
};

}  // namespace kernelry::graph
