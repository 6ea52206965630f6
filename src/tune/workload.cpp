#include "tune/workload.h"

#include "core/json.h"
#include "core/strided.h"
#include "core/types.h"
#include "runtime/arguments.h"

namespace kernelry::tune {
namespace {

bool offers_choice(const Package& package, const Device& device) {
  int options = 0;
  for (const Variant& variant : package.variants) {
    if (!unmet_requirement(variant, device.info()).empty()) continue;
    options += merged(package.manifest["tunableValues"], variant.spec["tunableValues"]).truthy() ? 2 : 1;
  }
  return options > 1;
}

Sample sample_of_case(const Kernel& kernel, const harness::Case& one) {
  const harness::CaseCall call(one, kernel.package());
  MatchedCall matched = match_arguments(kernel.package(), call.arguments, call.options, kernel.device().backend());
  Sample sample{std::move(matched.call), {}};
  for (const std::optional<size_t>& argument : matched.argument_of_input) {
    sample.inputs.push_back(argument ? call.inputs.at(*argument) : harness::Guarded());
    // As in a benchmark, the tensors are the device's.
    if (argument) sample.call.inputs[sample.inputs.size() - 1] = {sample.inputs.back().tensor.layout(), true};
  }
  return sample;
}

// Integers are 0 and 1, which suit indices and masks.
Sample sample_of_step(const Call& call, const std::vector<Slice>& slices) {
  Sample sample{call, {}};
  for (const auto& [buffer, layout, offset] : slices) {
    harness::Guarded& input = sample.inputs.emplace_back();
    if (buffer == Slice::kNowhere) continue;
    const Extent extent = extent_of(layout.shape, layout.strides);
    const bool whole = !is_float(layout.dtype) && layout.dtype != DType::boolean;
    const Dict spec{{"shape", List{extent.size()}}, {"range", whole ? List{0, 2} : List{-1, 1}}};
    input = harness::make_input(spec, layout.dtype, std::to_string(sample.inputs.size()));
    input.tensor = {input.whole.storage(), layout, harness::kGuard - extent.first};
  }
  return sample;
}

}  // namespace

std::vector<Workload> workloads_of(const Kernel& kernel, std::string_view filter) {
  std::vector<Workload> workloads;
  if (!offers_choice(kernel.package(), kernel.device())) return workloads;
  for (const harness::Case& one : harness::cases_for(kernel, "bench.json", filter)) {
    int64_t elements = 0;
    for (const auto& input : one.spec["inputs"].members()) elements += input.second["shape"].as_shape().count();
    workloads.push_back(
        {kernel.shared_package(), one.name, elements, [kernel, one] { return sample_of_case(kernel, one); }});
  }
  return workloads;
}

graph::StepHook collector(const Device& device, std::vector<Workload>& workloads) {
  const auto seen = std::make_shared<std::set<std::string>>();
  return [device, &workloads, seen](const graph::Step& step, const std::function<void()>& run) {
    run();
    const std::shared_ptr<const Package>& package = step.node->package;
    const bool here = (step.node->place == graph::Place::webgpu) == (device.kind() == "webgpu");
    if (!here || !offers_choice(*package, device)) return;
    const Call& call = step.prepared->call;
    if (!seen->insert(to_json(tuning_key(kernelry::bind(*package, call, device.info())))).second) return;
    std::vector<std::string> shapes;
    int64_t elements = 0;
    for (const Slice& input : step.inputs) {
      if (input.buffer == Slice::kNowhere) continue;
      shapes.push_back(to_string(input.layout.shape));
      elements += input.layout.shape.count();
    }
    workloads.push_back(
        {package, join(shapes, " "), elements, [call, slices = step.inputs] { return sample_of_step(call, slices); }});
  };
}

}  // namespace kernelry::tune
