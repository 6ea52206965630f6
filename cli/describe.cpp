// `devices`, `list` and `show`.
#include <iostream>

#include "core/json.h"
#include "core/text.h"
#include "options.h"
#include "package/card.h"
#include "package/registry.h"

namespace kernelry::cli {
namespace {

void print_device(const Value& info) {
  const std::string& kind = info["kind"].as_string();
  if (info["error"].is_defined()) {
    std::cout << formatted("{:8}not available: {}\n", kind, info["error"].as_string());
    return;
  }
  std::cout << formatted("{:8}{}\n", kind, info["name"].as_string());
  if (kind == "cpu") {
    std::cout << formatted("        {} threads; instruction sets {}\n", info["threads"].as_int(),
                           join(instruction_sets()));
    return;
  }
  const Value& adapter = info["adapterInfo"];
  std::cout << formatted("        driver {}; features {}\n", adapter["description"].as_string(),
                         to_json(info["features"]));
  for (const auto& [name, limit] : info["limits"].as_dict())
    std::cout << formatted("        {} {}\n", name, limit.as_int());
  if (adapter["isFallbackAdapter"].truthy())
    std::cout << "        This is a GPU in software, which auto never takes.\n";
}

}  // namespace

int devices_command(const Options& options) {
  const List devices = options.device.empty() ? describe_devices() : List{options.open_device().info()};
  if (options.json) {
    std::cout << to_json(devices) << '\n';
  } else {
    std::ranges::for_each(devices, print_device);
  }
  return 0;
}

int list_command(const Options& options) {
  const std::vector<std::string> names = list_kernels();
  std::cout << (options.json ? to_json(List(names.begin(), names.end())) : join(names, "\n")) << '\n';
  return 0;
}

int show_command(const Options& options) {
  if (options.op.empty()) {
    std::vector<std::shared_ptr<const Package>> packages;
    List manifests;
    for (const std::string& name : list_kernels())
      manifests.push_back(packages.emplace_back(find_package(name))->manifest);
    std::cout << (options.json ? to_json(manifests) + "\n" : reference_of(packages));
    return 0;
  }
  const auto package = find_package(options.op);
  std::cout << (options.json ? to_json(package->manifest) + "\n" : card_of(*package));
  return 0;
}

}  // namespace kernelry::cli
