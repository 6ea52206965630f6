// `test`.
#include "core/text.h"
#include "harness/tester.h"
#include "options.h"
#include "package/registry.h"
#include "progress.h"

namespace kernelry::cli {
namespace {

struct Target {
  std::string label;
  Device device;
};

// The CPU once for each instruction set, unless --isa names one. A missing GPU is a failure, unless --device says cpu.
std::vector<Target> targets_of(const Options& options) {
  const std::string kind = options.device == "auto" ? options.open_device().kind() : options.device;
  DeviceOptions settings = options.device_options;
  std::vector<Target> targets;
  if (kind != "webgpu") {
    for (const std::string& isa : settings.isa.empty() ? instruction_sets() : std::vector{settings.isa}) {
      settings.isa = isa;
      targets.push_back({"cpu " + isa, Device("cpu", settings)});
    }
  }
  if (kind == "cpu") return targets;
  try {
    targets.push_back({"webgpu", Device("webgpu", settings)});
  } catch (const Error& error) {
    fail("{}{}", error.what(), kind.empty() ? ". `--device cpu` tests without it" : "");
  }
  return targets;
}

}  // namespace

int test_command(const Options& options) {
  const std::vector<Target> targets = targets_of(options);
  List results;
  size_t failed = 0;
  for (const std::string& name : options.ops.empty() ? list_kernels() : options.ops) {
    const auto package = find_package(name);
    for (const Target& target : targets) {
      const size_t before = results.size();
      const size_t failed_before = failed;
      harness::test_kernel(
          Kernel(package, target.device), {options.filter, options.quick}, [&](const harness::Outcome& outcome) {
            const std::string label =
                formatted("{} on {}: {} {}", package->name, target.label, outcome.name, outcome.variant);
            show_progress(outcome.failure.empty() ? label : "");
            results.emplace_back(Dict{{"operator", package->name},
                                      {"device", target.label},
                                      {"case", outcome.name},
                                      {"variant", outcome.variant},
                                      {"failure", outcome.failure.empty() ? Value(nullptr) : Value(outcome.failure)}});
            if (outcome.failure.empty()) return;
            ++failed;
            if (!options.json) std::cout << formatted("FAILED {}: {}\n", label, outcome.failure);
          });
      show_progress("");
      if (options.json || results.size() == before) continue;
      std::cout << formatted("{:4} {:26} {:12} {} checks", failed > failed_before ? "FAIL" : "ok", package->name,
                             target.label, results.size() - before)
                << '\n'
                << std::flush;
    }
  }
  if (results.empty())
    fail("no case was run{}", options.filter.empty() ? "" : formatted(": none is called '{}'", options.filter));
  const size_t passed = results.size() - failed;
  std::cout << (options.json ? to_json(Dict{{"passed", passed}, {"failed", failed}, {"results", results}})
                             : formatted("{} passed, {} failed", passed, failed))
            << '\n';
  return failed == 0 ? 0 : 1;
}

}  // namespace kernelry::cli
