// `tune`.
#include <cmath>

#include "core/clock.h"
#include "core/json.h"
#include "core/text.h"
#include "graph/session_model.h"
#include "model.h"
#include "plan/tuning_file.h"
#include "progress.h"
#include "tune/tuner.h"

namespace kernelry::cli {
namespace {

std::vector<tune::Workload> chosen_workloads(const Options& options, const Device& device) {
  std::vector<tune::Workload> workloads;
  if (!options.ops.empty() && is_model(options.ops[0])) {
    const ModelCall model(options, device);
    graph::run_watched(model.session, model.call.arguments, tune::collector(device, workloads));
    return workloads;
  }
  refuse_model_options(options);
  for (const std::string& name : options.ops.empty() ? list_kernels() : options.ops)
    std::ranges::move(tune::workloads_of(get_kernel(name, device), options.filter), std::back_inserter(workloads));
  return workloads;
}

std::string setting_in(const Value& result) {
  std::string text = result["variant"].as_string();
  for (const auto& [name, value] : result["tunables"].as_dict()) text += formatted(" {}={}", name, to_json(value));
  return text;
}

// 0 if there is none to tell.
double gain_in(const Value& result) {
  return result["defaultSeconds"].is_number() ? result["defaultSeconds"].as_real() / result["seconds"].as_real() : 0;
}

void print_result(const Value& result) {
  std::cout << formatted("{:24} {:36} ", result["operator"].as_string(), result["case"].as_string());
  if (result["skipped"].is_defined()) {
    std::cout << formatted("skipped: {}\n", result["skipped"].as_string());
  } else if (const double gain = gain_in(result); gain > 0) {
    std::cout << formatted("{:9.1f} µs -> {:9.1f} µs {:5.2f}×  {}\n", result["defaultSeconds"].as_real() * 1e6,
                           result["seconds"].as_real() * 1e6, gain, gain == 1 ? "the default" : setting_in(result));
  } else {
    std::cout << formatted("    wrong    -> {:9.1f} µs         {}\n", result["seconds"].as_real() * 1e6,
                           setting_in(result));
  }
  for (const Value& wrong : result["rejected"].as_list())
    std::cout << formatted("  rejected {}: {}\n", setting_in(wrong), wrong["why"].as_string());
  std::cout << std::flush;
}

double mean_gain(const List& results) {
  double logarithms = 0;
  int count = 0;
  for (const Value& result : results) {
    if (gain_in(result) == 0) continue;
    logarithms += std::log(gain_in(result));
    ++count;
  }
  return std::exp(logarithms / std::max(count, 1));
}

}  // namespace

int tune_command(const Options& given) {
  const std::string path = tuning_path(given.device_options.tuning);
  if (path.empty()) throw UsageError("there is no file for the table; name one with --tuning");
  Options options = given;
  options.device_options.tuning = "none";
  const Device device = options.open_device();
  if (!options.json) std::cout << formatted("{}: {}\n", device.kind(), device.info()["name"].as_string());
  std::vector<tune::Workload> workloads = chosen_workloads(options, device);
  if (workloads.empty() && !options.filter.empty()) fail("no case that can be tuned here matches --case");
  tune::Tuner tuner(device, std::move(workloads), options.budget);
  List results;
  for (double last = 0, shown = 0; !tuner.done();) {
    if (now() - shown > 0.1) {
      show_progress(tuner.progress(), tuner.activity());
      shown = now();
    }
    const double start = now();
    const Value result = tuner.step(last);
    device.synchronize();
    last = now() - start;
    if (!result.is_defined()) continue;
    results.push_back(result);
    show_progress("");
    // At once, so that an interruption loses little.
    if (!result["skipped"].is_defined()) save_tuning(path, {tuner.entries().back()});
    if (!options.json) print_result(result);
  }
  const size_t saved = tuner.entries().size();
  if (options.json) {
    std::cout << to_json(
        Dict{{"device", device.info()}, {"table", path}, {"gain", mean_gain(results)}, {"results", results}});
  } else if (results.empty()) {
    std::cout << "There is nothing to choose between on this device.";
  } else {
    std::cout << formatted("{} of {} calls tuned, {:.2f}× as fast by geometric mean. The table is {}", saved,
                           results.size(), mean_gain(results), path);
  }
  std::cout << '\n';
  return saved > 0 || results.empty() ? 0 : 1;
}

}  // namespace kernelry::cli
