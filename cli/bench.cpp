// `bench`.
#include "core/text.h"
#include "harness/bencher.h"
#include "options.h"
#include "progress.h"

namespace kernelry::cli {
namespace {

bool takes(const Kernel& kernel, const harness::Case& one, const std::string& variant) {
  if (variant.empty()) return true;
  const harness::CaseCall call(one, kernel.package());
  const Value explanation = kernel.explain(call.arguments, call.options);
  return std::ranges::count(explanation["eligible"].as_list(), Value(variant)) > 0;
}

}  // namespace

int bench_command(const Options& options) {
  if (!options.ops.empty() && is_model(options.ops[0])) return bench_model(options);
  refuse_model_options(options);
  const Device device = options.open_device();
  if (!options.json) std::cout << formatted("{}: {}\n", device.kind(), device.info()["name"].as_string());
  List results;
  for (const std::string& name : options.ops.empty() ? list_kernels() : options.ops) {
    const Kernel kernel = get_kernel(name, device);
    for (const harness::Case& one : harness::cases_for(kernel, "bench.json", options.filter)) {
      if (!takes(kernel, one, options.variant)) continue;
      show_progress(formatted("{} {}", kernel.name(), one.name));
      const harness::Measurement measured = harness::measure(kernel, one, options.variant, options.seconds);
      show_progress("");
      const double gigabytes = measured.bytes / measured.seconds / 1e9;
      const double gigaflops = measured.flops / measured.seconds / 1e9;
      results.emplace_back(Dict{{"operator", kernel.name()},
                                {"case", one.name},
                                {"variant", measured.variant},
                                {"seconds", measured.seconds},
                                {"spread", measured.spread},
                                {"gigabytesPerSecond", gigabytes},
                                {"gigaflopsPerSecond", gigaflops > 0 ? Value(gigaflops) : Value(nullptr)}});
      if (options.json) continue;
      std::cout << formatted("{:24} {:34} {:15} {:10.1f} µs ±{:2.0f}% {:8.1f} GB/s", kernel.name(), one.name,
                             measured.variant, measured.seconds * 1e6, measured.spread * 100, gigabytes)
                << (gigaflops > 0 ? formatted(" {:9.1f} GFLOP/s", gigaflops) : "") << '\n'
                << std::flush;
    }
  }
  if (results.empty()) fail("no case matches --case and --variant on this device");
  if (options.json) std::cout << to_json(Dict{{"device", device.info()}, {"results", results}}) << '\n';
  return 0;
}

}  // namespace kernelry::cli
