// The tensors that a plan's passes can bind: the ports, the intermediates and the fault's words.
#pragma once

#include "plan/resources.h"

namespace kernelry {

class PlanTensors {
 public:
  // Adds to the plan what must happen before its passes.
  PlanTensors(const Request& request, const Variant& variant, Plan& plan);

  void add_fault(const std::string& message);
  void add_intermediate(const std::string& id, DType dtype, int64_t count);
  // Adds what must happen after them.
  void finish();

  const std::vector<Resource>& resources() const { return resources_; }

 private:
  Resource checked(Resource resource) const;
  Resource intermediate(const std::string& name, const std::string& role, DType stored, int64_t count);
  void add_port(const Port& port, Binding::Source source, size_t index, const Layout& layout);

  Value device_;
  Plan* plan_;
  std::vector<Resource> resources_;
  std::vector<std::string> narrowed_;  // the ports that may note a fault
  std::vector<Dispatch> widenings_;
};

}  // namespace kernelry
