// All that a repeated call needs.
#pragma once

#include "plan/backend.h"
#include "plan/counted.h"

namespace kernelry {

struct PreparedCall {
  std::vector<std::optional<size_t>> argument_of_input;
  std::vector<Layout> outputs;
  std::vector<bool> wanted;
  CountedAxes counted;  // unless the caller takes the counts, and with them the whole outputs
  std::unique_ptr<Executable> executable;

  // Of one tensor for each output.
  Results results(std::shared_ptr<const Package> package, std::vector<Tensor> tensors) const {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (!wanted[i]) tensors[i] = Tensor();
    }
    return {std::move(package), std::move(tensors)};
  }
};

// Runs `work`, and names the operator in whatever goes wrong.
template <class Work>
auto as_operator(const Package& package, const Work& work) {
  return naming([&] { return package.name; }, work);
}

}  // namespace kernelry
