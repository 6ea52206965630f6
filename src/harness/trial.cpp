#include "harness/trial.h"

#include "core/text.h"
#include "plan/backend.h"
#include "plan/counted.h"

namespace kernelry::harness {
namespace {

// Keeps the guards around the tensor where the device allows its layout.
Guarded on_device(const Guarded& host, const Device& device) {
  if (host.tensor.offset() != kGuard) return {{}, device.tensor(host.tensor.view())};
  const Tensor whole = device.tensor(host.whole.view());
  return {whole, {whole.storage(), host.tensor.layout(), kGuard}};
}

std::string check_output(const Guarded& output, const Expected& expected) {
  const std::string damage = damage_to_guards(output.whole);
  return damage.empty() ? mismatch(output.tensor.view(), expected) : damage;
}

}  // namespace

Trial::Trial(const Kernel& kernel, CaseCall call, const Value& outputs, bool resident) : resident_(resident) {
  Backend& backend = kernel.device().backend();
  for (size_t i = 0; resident && i < call.inputs.size(); ++i) {
    const bool may_be_read_back =
        !call.inputs[i].tensor.layout().is_dense() || needs_values(kernel.package(), call.arguments[i].key);
    if (may_be_read_back && !backend.can_wait()) continue;
    call.arguments[i].value = on_device(call.inputs[i], kernel.device()).tensor;
  }
  for (const auto& [key, output] : outputs.as_dict()) {
    const Guarded host =
        guarded_tensor(Layout(dtype_named(output["dtype"].as_string()), output["shape"].as_shape()), kPoison);
    results_.push_back(resident ? on_device(host, kernel.device()) : host);
    call.options.outputs.push_back({key, results_.back().tensor});
    ports_.push_back(output_index(kernel.package(), key));
    if (!output["counted"].is_defined()) continue;
    counted_.resize(ports_.back() + 1);
    counted_.back() = output["counted"].as_int();
  }
  kernel(call.arguments, call.options);
  Recycler memory;
  for (Guarded& result : results_) {
    result.whole = backend.download({&result.whole, 1}, memory)[0];
    result.tensor = {result.whole.storage(), result.tensor.layout(), kGuard};
  }
}

std::string Trial::failure(const std::vector<Expected>& expected) const {
  const size_t count = results_.size() - (counted_.empty() ? 0 : 1);
  if (count != expected.size()) return formatted("the case must expect all {} outputs", count);
  for (size_t i = 0; i < count; ++i) {
    const Tensor used = used_part(results_[i].tensor, ports_[i], counted_, results_.back().tensor);
    const std::string failure = check_output({results_[i].whole, used}, expected[i]);
    if (!failure.empty()) return formatted("{} ({} tensors)", failure, resident_ ? "device" : "host");
  }
  return "";
}

}  // namespace kernelry::harness
