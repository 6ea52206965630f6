#include "plan/ports.h"

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/bind_launch.h"
#include "plan/gpu_storage.h"
#include "plan/narrowing.h"
#include "plan/packed.h"

namespace kernelry {
namespace {

Resource fault_resource() { return {"fault", "fault", Binding::Source::fault, 0, DType::uint32, 3}; }

Layout in_words(const Layout& bytes) {
  return {DType::uint32, {ceil_div(extent_of(bytes.shape, bytes.strides).end, 4)}};
}

}  // namespace

PlanTensors::PlanTensors(const Request& request, const Variant& variant, Plan& plan)
    : device_(request.scope.find("device")), plan_(&plan) {
  const Package& package = *request.package;
  for (size_t i = 0; i < package.outputs.size(); ++i) {
    if (const auto input = updated_input(request, i)) plan.updates.push_back({*input, i, package.launch});
  }
  plan.dense_inputs.resize(request.inputs.size());
  for (size_t i = 0; i < request.inputs.size(); ++i) {
    const std::optional<Operand>& input = request.inputs[i];
    if (!input || use_of(package, i) != Port::Use::data) continue;
    const bool updated = std::ranges::count(plan.updates, i, &Update::input) > 0;
    plan.dense_inputs[i] = input->densify || variant.wants_dense() || updated;
    const Layout& layout = input->layout;
    if (updated) continue;  // the shaders find its elements in the output
    const Layout bound = variant.wants_dense() ? Layout(layout.dtype, layout.shape) : layout;
    add_port(port_at(package.inputs, i, "inputs"), Binding::Source::input, i,
             is_packed(package, i, layout.dtype) ? in_words(bound) : bound);
  }
  for (size_t i = 0; i < request.outputs.size(); ++i) {
    if (request.wanted[i])
      add_port(port_at(package.outputs, i, "outputs"), Binding::Source::output, i, request.outputs[i]);
  }
  if (!narrowed_.empty())
    plan.fault = formatted("{} holds {{}}, which does not fit the package's 32 bits", join(narrowed_, " or "));
}

Resource PlanTensors::checked(Resource resource) const {
  const int64_t bytes = resource.bytes(resource.count);
  const int64_t limit = device_["limits"]["maxBufferSize"].as_int();
  if (bytes > limit) refuse("{} needs {} bytes, but the device's maxBufferSize is {}", resource.name, bytes, limit);
  return resource;
}

Resource PlanTensors::intermediate(const std::string& name, const std::string& role, DType stored, int64_t count) {
  const Resource added =
      checked({name, role, Binding::Source::intermediate, plan_->intermediate_bytes.size(), stored, count});
  plan_->intermediate_bytes.push_back(count == 0 ? 0 : added.bytes(count));
  return added;
}

void PlanTensors::add_port(const Port& port, Binding::Source source, size_t index, const Layout& layout) {
  const Resource own = checked({port.key, port.role, source, index, stored_dtype(layout.dtype, device_),
                                extent_of(layout.shape, layout.strides).end});
  const DType wanted = port_storage(port, layout.dtype, device_);
  if (size_of(wanted) == size_of(own.stored)) {
    resources_.push_back(own);
    resources_.back().stored = wanted;
    return;
  }
  const Resource narrow = resources_.emplace_back(intermediate(port.key, port.role, wanted, own.count));
  if (own.count == 0) return;
  if (source == Binding::Source::output) widenings_.push_back(conversion(narrow, own, nullptr, device_));
  if (source == Binding::Source::output && !port.updates) return;
  const Resource fault = fault_resource();
  const bool saturates = port.spec["narrowing"] == "saturating";
  if (!saturates) narrowed_.push_back(port.key);
  plan_->dispatches.push_back(conversion(own, narrow, saturates ? nullptr : &fault, device_));
}

void PlanTensors::add_fault(const std::string& message) {
  plan_->fault = message;
  resources_.push_back(fault_resource());
}

void PlanTensors::add_intermediate(const std::string& id, DType dtype, int64_t count) {
  resources_.push_back(intermediate(id, id, stored_dtype(dtype, device_), count));
}

void PlanTensors::finish() { std::ranges::move(widenings_, std::back_inserter(plan_->dispatches)); }

}  // namespace kernelry
