// A graph that is rewritten and placed for one device, with the plans of its recent runs. Thread-safe.
#pragma once

#include "graph/planner.h"
#include "graph/workspace.h"

namespace kernelry::graph {

// One way to compute a program's outputs.
struct Form {
  Graph graph;  // only the program's own has the values
  std::vector<Stage> stages;
};

class Program {
 public:
  Program(Graph graph, const Device& device, const SessionOptions& options,
          const std::shared_ptr<Uploads>& uploads = std::make_shared<Uploads>());

  // Only for what does not change: the nodes, the terminals, and the values' names and types.
  const Graph& graph() const { return own_.graph; }
  const Form& own_form() const { return own_; }
  // Null for most models; see cache_in_place.h.
  const Form* cache_in_place() const { return cache_in_place_.get(); }
  const std::vector<std::string>& warnings() const { return warnings_; }

  const Device& device() const { return device_; }
  Backend& backend_for(const Stage& stage) { return preparer_for(stage).backend(); }
  // `skipped` are outputs of the stage that nobody wants.
  std::shared_ptr<const Segment> segment_for(const Stage& stage, const std::vector<Tensor>& inputs,
                                             const std::vector<ValueId>& skipped);
  // A built-in operator, on the CPU or else on the device.
  Kernel kernel(const std::string& name, bool on_cpu);

  // The scratch memory of one run, on each device.
  struct Workspaces {
    Workspaces(Backend& of_cpu, Backend& of_device) : cpu(of_cpu, memory), device(of_device, memory) {}
    Recycler memory;
    Workspace cpu;
    Workspace device;
  };
  std::unique_ptr<Workspaces> take_workspaces();
  void give_back(std::unique_ptr<Workspaces> workspaces);

 private:
  Form prepared(Graph graph, const SessionOptions& options, const std::shared_ptr<Uploads>& uploads);
  std::unique_ptr<Form> form_with_cache_in_place();
  Preparer& preparer_for(const Stage& stage) { return stage.place == Place::cpu || !gpu_ ? cpu_ : *gpu_; }

  Device device_;
  Preparer cpu_;
  std::optional<Preparer> gpu_;
  std::vector<std::string> warnings_;
  Form own_;
  std::unique_ptr<Form> cache_in_place_;
  Weights weights_;

  Mutex mutex_;  // for all that planning touches, and for the idle workspaces
  LruCache<std::shared_ptr<const Segment>> segments_{128};
  std::vector<std::unique_ptr<Workspaces>> idle_;
  std::map<std::pair<std::string, bool>, Kernel> kernels_;
};

}  // namespace kernelry::graph
