// What a composition does for one request: calls of other operators over numbered buffers, with its views resolved.
#pragma once

#include "plan/backend.h"
#include "plan/slice.h"

namespace kernelry {

// The first buffers are the request's inputs.
struct Recipe {
  struct Buffer {
    Layout layout = {};  // of one that a step writes
    Tensor constant = {};
    size_t first_step = SIZE_MAX;  // that writes it
    size_t last_step = 0;          // that reads or writes it
    bool densify = false;          // an input that the caller may have strided, though it was bound as dense
  };

  struct Step {
    std::string op;
    std::string variant;
    std::unique_ptr<Executable> executable;
    std::vector<Slice> inputs;    // one for each port
    std::vector<size_t> outputs;  // whole buffers
  };

  std::vector<Buffer> buffers;
  std::vector<Step> steps;
  std::vector<size_t> outputs;  // for each of the request's its own buffer, or kNowhere if it has no elements
};

// The variant's `steps` that apply, with their expressions evaluated.
List steps_of(const Choice& choice);

Recipe make_recipe(Backend& backend, const Request& request, const Choice& choice);

}  // namespace kernelry
