// Runs segments on a device. It holds the scratch memory of one run at a time, and keeps it for the next.
#pragma once

#include <functional>

#include "core/lru_cache.h"
#include "graph/habit.h"

namespace kernelry::graph {

// Is given each step and a function that runs it, which it must call at least once.
using StepHook = std::function<void(const Step&, const std::function<void()>&)>;

class Workspace {
 public:
  // Results on the host come from `memory`.
  Workspace(Backend& backend, Recycler& memory)
      : backend_(&backend), memory_(&memory), on_host_(backend.info()["kind"] == "cpu") {}

  // It does not wait for the device. The inputs are the stage's, on the device unless the plan has read them.
  // `given` has, for some of the first buffers, the memory of a result.
  std::vector<Tensor> run(const std::shared_ptr<const Segment>& shared, const std::vector<Tensor>& inputs,
                          const std::vector<Tensor>& given, const StepHook& hook);

  // Downloads the tensors. When they arrive, throws the fault that a step of the segment has noted.
  std::vector<Tensor> finish(const std::shared_ptr<const Segment>& segment, std::vector<Tensor> tensors);

 private:
  Habit& habit_of(const std::shared_ptr<const Segment>& segment);
  void make_room(const Segment& segment);
  void run_step(const Step& step, const std::vector<Tensor>& buffers, const Tensor* fault_words);

  Backend* backend_;
  Recycler* memory_;
  bool on_host_;
  std::vector<Tensor> slots_;
  LruCache<Habit> habits_{16};
  Tensor fault_words_;
  bool words_are_zero_ = false;
  // Of the step that runs; kept for their memory.
  std::vector<Argument> arguments_;
  std::vector<Destination> destinations_;
  std::vector<const Argument*> inputs_;
  std::vector<const Destination*> outputs_;
};

}  // namespace kernelry::graph
