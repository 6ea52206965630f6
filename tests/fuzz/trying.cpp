#include "trying.h"

#include "core/copy.h"
#include "core/json.h"
#include "package/registry.h"
#include "plan/plan.h"
#include "target.h"

namespace kernelry::fuzz {
namespace {

// Larger tensors only slow the search down.
constexpr int64_t kMaxInputElements = 1 << 15;

bool is_small(const Value& spec) {
  return std::ranges::all_of(spec["inputs"].members(), [](const auto& input) {
    return input.second["shape"].as_shape().count() <= kMaxInputElements;
  });
}

}  // namespace

const std::vector<harness::Case>& cases_of(const std::string& name) {
  static std::map<std::string, std::vector<harness::Case>> all;
  const auto package = find_registered(name);
  const auto [entry, fresh] = all.try_emplace(package ? name : "");
  if (fresh && package) entry->second = harness::load_cases(*package, "test.json");
  if (fresh) std::erase_if(entry->second, [](const harness::Case& one) { return !is_small(one.spec); });
  return entry->second;
}

void run_on_cpu(const std::shared_ptr<const Package>& package, const harness::Case& one) {
  if (!is_small(one.spec)) return;
  const harness::CaseCall call(one, *package);
  // Without the harness's guards around them, which would hide a stray read from ASan.
  std::vector<Argument> arguments = call.arguments;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.inputs[i].tensor.layout().is_dense()) arguments[i].value = dense_copy(call.inputs[i].tensor.view());
  }
  Kernel(package, cpu_device())(arguments, call.options);
}

Request bind_for_gpu(const Package& package, const harness::Case& one) {
  static const Value kBrowser = parse_json(R"({"kind": "webgpu", "name": "", "features": [], "wgslLanguageFeatures": [],
    "adapterInfo": {"vendor": "", "subgroupMinSize": 4, "subgroupMaxSize": 128, "isFallbackAdapter": false},
    "limits": {"maxBufferSize": 268435456, "maxStorageBufferBindingSize": 134217728,
    "maxStorageBuffersPerShaderStage": 8, "maxUniformBuffersPerShaderStage": 12, "maxUniformBufferBindingSize": 65536,
    "maxComputeWorkgroupStorageSize": 16384, "maxComputeInvocationsPerWorkgroup": 256, "maxComputeWorkgroupSizeX": 256,
    "maxComputeWorkgroupSizeY": 256, "maxComputeWorkgroupSizeZ": 64, "maxComputeWorkgroupsPerDimension": 65535}})");
  Call call{{}, one.spec["args"].members(), one.spec["attrs"].members(), merged(0, one.spec["opset"]).as_int()};
  call.any_order = true;
  call.inputs.resize(package.inputs.size());
  for (const auto& [key, spec] : one.spec["inputs"].members()) {
    const std::optional<size_t> port = find_port(package.inputs, key, "x");
    if (!port) throw Error("there is no such input");
    call.inputs.resize(std::max(call.inputs.size(), *port + 1));
    Operand operand{Layout(dtype_named(text_field(spec, "dtype", name_of(one.dtype))), spec["shape"].as_shape())};
    if (operand.layout.dtype == DType::float64) throw Error("it is not for WebGPU");
    if (use_of(package, *port) == Port::Use::values) {
      if (!is_small(Dict{{"inputs", Dict{{key, spec}}}})) throw Error("it is too large");
      operand.values = to_list(harness::make_input(spec, one.dtype, key).tensor.view());
    }
    call.inputs[*port] = operand;
  }
  return bind(package, call, kBrowser);
}

void plan_for_gpu(const Package& package, const harness::Case& one) {
  const Request request = bind_for_gpu(package, one);
  if (!aliases_of(request).empty()) return;
  const Choice choice = choose_variant(request, "", {});
  if (!choice.variant->composed()) make_plan(request, choice);
}

}  // namespace kernelry::fuzz
