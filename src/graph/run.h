// One run's way through the stages of a program. It never waits for a device, which a browser could not.
#pragma once

#include <unordered_map>

#include "graph/bound.h"
#include "graph/control/control.h"
#include "graph/program.h"

namespace kernelry::graph {

// Where a run's results are to be. Those of a subgraph go `onward` as they are, and may share memory.
enum class Destined : uint8_t { host, device, anywhere, onward };

class Run {
 public:
  // `form` is one of the program's. `feeds` are checked, one for each input; `wanted` counts outputs.
  Run(std::shared_ptr<Program> program, const Form& form, const std::vector<Tensor>& feeds, std::vector<size_t> wanted,
      Destined destined, std::vector<Bound> bound);
  // Of a subgraph.
  Run(const std::shared_ptr<Program>& program, const std::vector<Tensor>& feeds);

  // Goes on to the next download, which must have arrived before it is called again; so too after a MustWait.
  // False when that download is the last.
  bool advance(const StepHook& hook);

  // After the last advance(). Their elements, and any fault, arrive with the last download.
  const std::vector<Tensor>& results() const { return results_; }

  bool may_fault() const { return !last_->faulting.empty(); }

  // After that has arrived, lets other runs have the scratch memory. A run that fails drops it instead, which also
  // frees what one that was too large has taken.
  void end();

 private:
  // Whether there was anything to fetch.
  bool fetch_inputs(const Stage& stage);
  void run_stage(size_t index, const StepHook& hook);
  // False while it waits for a download.
  bool run_control(const Stage& stage, const StepHook& hook);
  void trim_last_outputs();
  std::vector<ValueId> unwanted_outputs() const;
  // By buffer, the bound memory that the last stage's steps can write themselves.
  std::vector<Tensor> direct_memory(const Segment& segment, const std::vector<Tensor>& inputs) const;
  Tensor value_of_output(size_t output) const;
  void fill_bound();
  Tensor for_caller(const Tensor& tensor, bool shared);
  void gather_results();

  std::shared_ptr<Program> program_;
  const Form* form_;
  std::unique_ptr<Program::Workspaces> workspaces_;
  std::vector<size_t> wanted_;
  Destined destined_;
  std::vector<Bound> bound_;
  size_t stage_ = 0;
  std::optional<std::vector<Tensor>> inputs_;  // of that stage, once they are fetched
  std::unique_ptr<Activity> activity_;         // of that stage, if the session carries it out
  std::unordered_map<ValueId, Tensor> values_;
  std::shared_ptr<const Segment> last_;
  Workspace* workspace_ = nullptr;  // that ran it
  Tensor counts_;                   // of its counted outputs, until they are trimmed
  std::vector<Tensor> results_;
};

}  // namespace kernelry::graph
