#include "harness/tester.h"

#include <set>

#include "core/copy.h"
#include "core/storage.h"
#include "core/strided.h"
#include "harness/expectation.h"

namespace kernelry::harness {
namespace {

// Exact in every type, and unlike NaN never a result that a case expects.
constexpr double kPoison = -24576;

// Keeps the guards around the tensor where the device allows its layout.
Tensor on_device(const Guarded& host, const Device& device, Tensor* whole = nullptr) {
  if (host.tensor.offset() != kGuard) return device.tensor(host.tensor.view());
  const Tensor uploaded = device.tensor(host.whole.view());
  if (whole != nullptr) *whole = uploaded;
  return {uploaded.storage(), host.tensor.layout(), kGuard};
}

std::string check_output(const Guarded& output, const Expected& expected) {
  const std::vector<double> all = to_doubles(output.whole.view());
  const double poison = to_doubles(guarded_tensor(Layout(output.whole.dtype(), {}), kPoison).whole.view())[0];
  const auto intact = [&](double value) { return value == poison; };
  if (!std::all_of(all.begin(), all.begin() + kGuard, intact)) return "it wrote before the output";
  if (!std::all_of(all.end() - kGuard, all.end(), intact)) return "it wrote past the output";
  return mismatch(output.tensor.view(), expected);
}

// With `resident` the tensors are the device's, which on the CPU makes them constant.
std::string run_once(const Kernel& kernel, CaseCall call, const Value& outputs, const std::vector<Expected>& expected,
                     bool resident) {
  for (size_t i = 0; resident && i < call.inputs.size(); ++i)
    call.arguments[i].value = on_device(call.inputs[i], kernel.device());
  if (outputs.as_dict().size() != expected.size())
    fail("the case must expect all {} outputs", outputs.as_dict().size());
  std::vector<Guarded> results;
  std::vector<Tensor> wholes(expected.size());
  for (const auto& [key, output] : outputs.as_dict()) {
    const size_t i = results.size();
    results.push_back(
        guarded_tensor(Layout(dtype_named(output["dtype"].as_string()), output["shape"].as_shape()), kPoison));
    call.options.outputs.push_back(
        {key, resident ? on_device(results[i], kernel.device(), &wholes[i]) : results[i].tensor});
  }
  kernel(call.arguments, call.options);
  for (size_t i = 0; i < results.size(); ++i) {
    if (resident) wholes[i].read(writable(results[i].whole));
    const std::string failure = check_output(results[i], expected[i]);
    if (!failure.empty()) return formatted("{} ({} tensors)", failure, resident ? "device" : "host");
  }
  return "";
}

std::string check_error(const Kernel& kernel, const CaseCall& call, const std::string& wanted) {
  try {
    kernel(call.arguments, call.options);
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(wanted) != std::string_view::npos) return "";
    return formatted("the error should say '{}', but is: {}", wanted, error.what());
  }
  return formatted("the call should fail with '{}', but succeeded", wanted);
}

template <class Check>
std::string failure_of(const Check& check) {
  try {
    return check();
  } catch (const Error& error) {
    return error.what();
  }
}

void test_case(const Kernel& kernel, const Case& one, const std::function<void(const Outcome&)>& report) {
  CaseCall call(one);
  if (one.spec["error"].is_defined())
    return report({one.name, "", check_error(kernel, call, one.spec["error"].as_string())});
  const Value explanation = kernel.explain(call.arguments, call.options);
  const std::vector<Expected> expected = expectations_of(one, call, kernel);
  for (const Value& variant : explanation["eligible"].as_list()) {
    call.options.variant = variant.as_string();
    report({one.name, call.options.variant, failure_of([&] {
              const std::string failure = run_once(kernel, call, explanation["outputs"], expected, false);
              return failure.empty() ? run_once(kernel, call, explanation["outputs"], expected, true) : failure;
            })});
  }
}

}  // namespace

void test_kernel(const Kernel& kernel, std::string_view filter, const std::function<void(const Outcome&)>& report) {
  std::set<std::string> reached;
  const auto note = [&](const Outcome& outcome) {
    reached.insert(outcome.variant);
    report(outcome);
  };
  for (const Case& one : load_cases(kernel.package(), "test.json")) {
    if (!applies_to(one, kernel.device()) || one.name.find(filter) == std::string::npos) continue;
    try {
      test_case(kernel, one, note);
    } catch (const Error& error) {
      report({one.name, "", error.what()});
    }
  }
  for (const std::string& variant : kernel.variants()) {
    if (filter.empty() && !reached.contains(variant)) report({"coverage", variant, "no case reaches this variant"});
  }
}

}  // namespace kernelry::harness
