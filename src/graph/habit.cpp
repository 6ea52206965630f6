#include "graph/habit.h"

#include <map>
#include <utility>

namespace kernelry::graph {

Habit::Habit(const std::shared_ptr<const Segment>& segment) : segment_(segment), steps_(segment->steps.size()) {
  std::map<size_t, std::vector<size_t>> users;
  for (size_t i = 0; i < steps_.size(); ++i) {
    for (const auto* slices : {&segment->steps[i].inputs, &segment->steps[i].outputs}) {
      for (const Slice& slice : *slices) {
        if (slice.buffer == Slice::kNowhere) continue;
        const Buffer::Source source = segment->buffers[slice.buffer].source;
        if (source == Buffer::Source::input || source == Buffer::Source::result) users[slice.buffer].push_back(i);
      }
    }
  }
  for (auto& [buffer, steps] : users) loose_.push_back({buffer, std::move(steps)});
}

void Habit::note(const std::vector<Tensor>& buffers) {
  if (std::exchange(has_run_, true)) {
    for (Remembered& step : steps_) step.wanted = std::exchange(step.moved, false) || step.wanted;
  }
  for (Loose& loose : loose_) {
    const Tensor& tensor = buffers[loose.buffer];
    if (loose.storage.lock() == tensor.storage() && loose.offset == tensor.offset()) continue;
    loose.storage = tensor.storage();
    loose.offset = tensor.offset();
    for (const size_t step : loose.steps) steps_[step] = {};
  }
}

bool Habit::repeat(size_t step) {
  Remembered& own = steps_[step];
  if (!own.repeat) return false;
  own.wanted = !own.repeat->run();
  return !own.wanted;
}

void Habit::keep(size_t step, std::unique_ptr<Repeat> repeat) {
  steps_[step].repeat = std::move(repeat);
  steps_[step].wanted = false;
}

}  // namespace kernelry::graph
