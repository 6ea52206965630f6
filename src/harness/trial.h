// One call of a test case, into outputs that are poisoned and guarded.
#pragma once

#include "harness/expectation.h"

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
};

}  // namespace kernelry::harness
