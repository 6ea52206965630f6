// What a stage does for inputs of given layouts: prepared calls over numbered buffers. Running it decides nothing.
#pragma once

#include "graph/preparer.h"
#include "plan/slice.h"

namespace kernelry::graph {

struct Buffer {
  enum class Source : uint8_t { input, constant, scratch, result };
  Source source = Source::scratch;
  size_t index = 0;    // of the stage's input, or of the workspace's slot
  Layout layout = {};  // of scratch and results
  Tensor constant = {};
  size_t first_step = SIZE_MAX;  // that writes it
  size_t last_step = 0;          // that reads it
};

struct Step {
  const Node* node;
  std::shared_ptr<const Prepared> prepared;
  std::vector<Slice> inputs;  // one for each port
  std::vector<Slice> outputs;
};

struct Segment {
  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<Slice> outputs;        // each a whole result, or a constant on the host
  std::vector<ValueId> values;       // that they are
  std::vector<uint64_t> slot_bytes;  // of the workspace, falling
  std::optional<Step> counting;      // a step with counted outputs, whose counts are then one more output
  std::vector<size_t> faulting;      // the steps that may note a fault
};

// Drops the steps whose results nothing reads, and lets scratch buffers share slots when their lives do not overlap.
void plan_memory(Segment& segment, const Backend& backend);

}  // namespace kernelry::graph
