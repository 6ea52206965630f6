// What a workspace remembers of a segment's last run, so that the steps whose tensors are the same can be repeated.
#pragma once

#include "graph/segment.h"

namespace kernelry::graph {

class Habit {
 public:
  explicit Habit(const std::shared_ptr<const Segment>& segment);

  bool outlived_its_segment() const { return segment_.expired(); }

  // Before each run. The slots and the constants must be those of the last.
  void note(const std::vector<Tensor>& buffers);

  // False if the step must run in the usual way.
  bool repeat(size_t step);

  // After that, whether it is worth asking for its repeat.
  bool wants_repeat(size_t step) const { return steps_[step].wanted; }
  void keep(size_t step, std::unique_ptr<Repeat> repeat);

 private:
  // An input or a result.
  struct Loose {
    size_t buffer;
    std::vector<size_t> steps = {};  // that use it
    std::weak_ptr<Storage> storage = {};
    int64_t offset = 0;
  };

  struct Remembered {
    std::unique_ptr<Repeat> repeat;
    bool wanted = false;
    bool moved = true;  // whether a tensor has, since the run before
  };

  std::weak_ptr<const Segment> segment_;
  std::vector<Loose> loose_;
  std::vector<Remembered> steps_;
  bool has_run_ = false;
};

}  // namespace kernelry::graph
