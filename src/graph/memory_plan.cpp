#include <map>
#include <numeric>

#include "graph/segment.h"

namespace kernelry::graph {
namespace {

// A tensor may be needed for its shape alone.
void drop_dead_steps(Segment& segment) {
  std::vector<bool> read(segment.buffers.size());
  for (const Slice& output : segment.outputs) read[output.buffer] = true;
  std::vector<Step> kept;
  for (auto step = segment.steps.rbegin(); step != segment.steps.rend(); ++step) {
    if (std::ranges::none_of(step->outputs, [&](const Slice& output) { return read[output.buffer]; })) continue;
    for (const Slice& input : step->inputs) {
      if (input.buffer != Slice::kNowhere) read[input.buffer] = true;
    }
    kept.push_back(std::move(*step));
  }
  segment.steps.assign(std::make_move_iterator(kept.rbegin()), std::make_move_iterator(kept.rend()));
}

class Slots {
 public:
  // The smallest free one that is large enough; else the largest free one, grown; else a new one.
  size_t take(uint64_t bytes) {
    if (free_.empty()) {
      sizes.push_back(bytes);
      return sizes.size() - 1;
    }
    const size_t slot = free_.extract(free_.lower_bound(std::min(bytes, free_.rbegin()->first))).mapped();
    sizes[slot] = std::max(sizes[slot], bytes);
    return slot;
  }

  void give_back(size_t slot) { free_.emplace(sizes[slot], slot); }

  std::vector<uint64_t> sizes;

 private:
  std::multimap<uint64_t, size_t> free_;  // by size
};

// Segments share one workspace, whose slots grow to the largest that any needs. Sorted, like meets like.
void sort_slots(Segment& segment, const std::vector<uint64_t>& sizes, const std::vector<Buffer*>& placed) {
  std::vector<size_t> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t slot) { return sizes[slot]; });
  std::vector<size_t> renamed(order.size());
  for (const size_t slot : order) {
    renamed[slot] = segment.slot_bytes.size();
    segment.slot_bytes.push_back(sizes[slot]);
  }
  for (Buffer* buffer : placed) buffer->index = renamed[buffer->index];
}

}  // namespace

void plan_memory(Segment& segment, const Backend& backend) {
  drop_dead_steps(segment);
  const auto is_scratch = [&](const Slice& slice) {
    return slice.buffer != Slice::kNowhere && segment.buffers[slice.buffer].source == Buffer::Source::scratch;
  };
  std::vector<size_t> uses(segment.buffers.size());
  for (const Step& step : segment.steps) {
    for (const auto* slices : {&step.inputs, &step.outputs}) {
      for (const Slice& slice : *slices) {
        if (is_scratch(slice)) ++uses[slice.buffer];
      }
    }
  }
  Slots slots;
  std::vector<Buffer*> placed;
  for (size_t i = 0; i < segment.steps.size(); ++i) {
    const Step& step = segment.steps[i];
    if (!step.prepared->executable->fault().empty()) segment.faulting.push_back(i);
    for (const Slice& input : step.inputs) {
      if (input.buffer != Slice::kNowhere) segment.buffers[input.buffer].last_step = i;
    }
    for (const Slice& output : step.outputs) {
      segment.buffers[output.buffer].first_step = i;
      if (!is_scratch(output)) continue;
      Buffer* buffer = placed.emplace_back(&segment.buffers[output.buffer]);
      buffer->index = slots.take(buffer->layout.shape.count() * backend.stored_size(buffer->layout.dtype));
    }
    for (const auto* slices : {&step.inputs, &step.outputs}) {
      for (const Slice& slice : *slices) {
        if (is_scratch(slice) && --uses[slice.buffer] == 0) slots.give_back(segment.buffers[slice.buffer].index);
      }
    }
  }
  sort_slots(segment, slots.sizes, placed);
}

}  // namespace kernelry::graph
