// One call of a test case, into outputs that are poisoned and guarded.
#pragma once

#include "harness/expectation.h"
#include "package/bind.h"

namespace kernelry::harness {

class Trial {
 public:
  // `outputs` are as explain() gives them. With `resident` the tensors are the device's, which on the CPU makes them
  // constant.
  Trial(const Kernel& kernel, CaseCall call, const Value& outputs, bool resident);

  // Once the device's downloads have arrived. Empty if all is right.
  std::string failure(const std::vector<Expected>& expected) const;

 private:
  bool resident_;
  std::vector<Guarded> results_;
  std::vector<size_t> ports_;  // of those
  CountedAxes counted_;        // if there are any, the last result has the counts
};

}  // namespace kernelry::harness
