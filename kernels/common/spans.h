// Sequences that are packed one after another along an axis of tokens. spans.wgsl.jinja has the same for WebGPU.
#pragma once

#include <algorithm>
#include <vector>

#include "core/fault.h"
#include "core/text.h"
#include "kernelry/view.h"

namespace kernelry {

struct Span {
  int64_t start;
  int64_t length;
  int64_t captured;  // leading tokens whose updates of the state are an output
};

// For a manifest's "fault".
inline std::string offsets_fault(std::string_view port, int64_t tokens) {
  return formatted("{} holds {{}}, but must start at 0, never fall, and end at the {} tokens", port, tokens);
}

// Without `offsets` all have one length, and without `counts` each captures what it can.
inline std::vector<Span> spans_of(const int32_t* offsets, const int32_t* counts, int64_t batch, int64_t tokens,
                                  int64_t capacity, std::string_view fault) {
  std::vector<Span> spans;
  if (offsets != nullptr && offsets[0] != 0) fail("{}", fault_text(fault, offsets[0]));
  for (int64_t i = 0, start = 0; i < batch; ++i) {
    const int64_t end = offsets != nullptr ? offsets[i + 1] : start + tokens / batch;
    if (end < start || end > tokens || (i + 1 == batch && end != tokens)) fail("{}", fault_text(fault, end));
    const int64_t most = std::min(capacity, end - start);
    spans.push_back({start, end - start, counts != nullptr ? std::clamp<int64_t>(counts[i], 0, most) : most});
    start = end;
  }
  return spans;
}

}  // namespace kernelry
