#include "plan/requirements.h"

#include "core/json.h"
#include "core/text.h"
#include "jinja/operators.h"
#include "plan/bindings.h"

namespace kernelry {
namespace {

std::string unmet_by_subgroups(const Value& needs, const Value& adapter) {
  const Value least = merged(0, adapter["subgroupMinSize"]);
  if (const Value& size = needs["subgroupMinSize"]; size.is_defined() && least.as_int() < size.as_int())
    return formatted("needs subgroups of at least {}", size.as_int());
  if (const Value& size = needs["subgroupSize"];
      size.is_defined() && (least != size || adapter["subgroupMaxSize"] != size))
    return formatted("needs subgroups of exactly {}", size.as_int());
  for (const Value& wanted : needs["subgroupMatrixConfigs"].items()) {
    const auto matches = [&](const Value& config) { return merged(config, wanted) == config; };
    if (std::ranges::none_of(adapter["subgroupMatrixConfigs"].items(), matches))
      return "needs the subgroup matrices " + to_json(wanted);
  }
  return "";
}

}  // namespace

std::string unmet_requirement(const Variant& variant, const Value& device) {
  if (!variant.runs_on(device["kind"].as_string())) return "is for " + variant.backend;
  if (const Value& kind = variant.spec["requires"]["device"]; kind.is_defined() && kind != device["kind"])
    return "is for " + kind.as_string();
  const Value& needs = variant.spec["requires"];
  for (const Value& feature : needs["features"].items()) {
    if (jinja::contains(device["features"], feature)) continue;
    const Value& why = device["withdrawnFeatures"][feature.as_string()];
    return "needs the feature " + feature.as_string() + (why.is_defined() ? ", with which " + why.as_string() : "");
  }
  for (const auto& [limit, least] : needs["limits"].members()) {
    const Value& have = device["limits"][limit];
    if (!have.is_defined() || have.as_int() < least.as_int()) {
      return formatted("needs {} of {}, but the device has {}", limit, least.as_int(), to_json(have));
    }
  }
  return unmet_by_subgroups(needs, device["adapterInfo"]);
}

std::string excess_of_buffers(const Value& passes, const Value& present, const Value& device) {
  for (const Value& pass : passes.items()) {
    if (std::string excess = excess_of_buffers(pass["passes"], present, device); !excess.empty()) return excess;
    const int64_t count = std::ranges::count_if(pass["bindings"].items(), [&](const Value& binding) {
      return !binding["struct"].is_defined() && !is_absent(binding, present);
    });
    const int64_t limit = count > 0 ? device["limits"]["maxStorageBuffersPerShaderStage"].as_int() : 0;
    if (count > limit)
      return formatted("needs {} buffers, but the device's maxStorageBuffersPerShaderStage is {}", count, limit);
  }
  return "";
}

}  // namespace kernelry
