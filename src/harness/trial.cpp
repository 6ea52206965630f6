#include "harness/trial.h"

#include "core/copy.h"
#include "plan/backend.h"

namespace kernelry::harness {
namespace {

// Exact in every type, and unlike NaN never a result that a case expects.
constexpr double kPoison = -24576;

// Keeps the guards around the tensor where the device allows its layout.
Guarded on_device(const Guarded& host, const Device& device) {
  if (host.tensor.offset() != kGuard) return {{}, device.tensor(host.tensor.view())};
  const Tensor whole = device.tensor(host.whole.view());
  return {whole, {whole.storage(), host.tensor.layout(), kGuard}};
}

std::string check_output(const Guarded& output, const Expected& expected) {
  const std::vector<double> all = to_doubles(output.whole.view());
  const double poison = to_doubles(guarded_tensor(Layout(output.whole.dtype(), {}), kPoison).whole.view())[0];
  const auto intact = [&](double value) { return value == poison; };
  if (!std::all_of(all.begin(), all.begin() + kGuard, intact)) return "it wrote before the output";
  if (!std::all_of(all.end() - kGuard, all.end(), intact)) return "it wrote past the output";
  return mismatch(output.tensor.view(), expected);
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
  }
  kernel(call.arguments, call.options);
  Recycler memory;
  for (Guarded& result : results_) {
    result.whole = backend.download({&result.whole, 1}, memory)[0];
    result.tensor = {result.whole.storage(), result.tensor.layout(), kGuard};
  }
}

std::string Trial::failure(const std::vector<Expected>& expected) const {
  if (results_.size() != expected.size()) return formatted("the case must expect all {} outputs", results_.size());
  for (size_t i = 0; i < results_.size(); ++i) {
    const std::string failure = check_output(results_[i], expected[i]);
    if (!failure.empty()) return formatted("{} ({} tensors)", failure, resident_ ? "device" : "host");
  }
  return "";
}

}  // namespace kernelry::harness
