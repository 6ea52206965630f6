// `run` and `explain`.
#include <iostream>

#include "call.h"
#include "core/text.h"
#include "package/package.h"
#include "results.h"

namespace kernelry::cli {

int run_command(const Options& options) {
  check_outputs(options);
  if (is_model(options.op)) return run_model(options);
  refuse_model_options(options);
  const Kernel kernel = get_kernel(options.op, options.open_device());
  CommandCall call(options);
  for (const std::string& output : options.outputs) {
    if (const std::string key = split_assignment(output).first; !key.empty()) call.options.wanted.push_back(key);
  }
  const Results results = kernel(call.arguments, call.options);
  std::vector<formats::NamedTensor> all;
  for (size_t i = 0; i < results.tensors().size(); ++i) {
    if (results.tensors()[i].storage()) all.push_back({results.key(i), results.tensors()[i]});
  }
  report_results(options, all, [&](const std::string& key) -> formats::NamedTensor {
    return {results.key(output_index(kernel.package(), key)), results[key]};
  });
  return 0;
}

int explain_command(const Options& options) {
  if (is_model(options.op)) return explain_model(options);
  refuse_model_options(options);
  const Kernel kernel = get_kernel(options.op, options.open_device());
  const CommandCall call(options);
  const Value explanation = kernel.explain(call.arguments, call.options);
  if (options.json) {
    std::cout << to_json(explanation) << '\n';
    return 0;
  }
  std::cout << formatted("{} on {} takes the variant {}{}\n", kernel.name(), kernel.device().kind(),
                         explanation["variant"].as_string(), explanation["tuned"].truthy() ? ", as it was tuned" : "");
  for (const auto& [id, reason] : explanation["passedOver"].as_dict())
    std::cout << formatted("  not {}: {}\n", id, reason.as_string());
  for (const auto& [key, output] : explanation["outputs"].as_dict()) {
    std::cout << formatted("{}: {} {}\n", key, output["dtype"].as_string(), to_json(output["shape"]));
  }
  for (const Value& dispatch : explanation["dispatches"].as_list()) {
    std::cout << formatted("\n// Pass {}, workgroups {}\n{}\n", dispatch["id"].as_string(),
                           to_json(dispatch["workgroups"]), dispatch["wgsl"].as_string());
  }
  return 0;
}

}  // namespace kernelry::cli
