// `run` and `explain`.
#include <iostream>

#include "call.h"
#include "core/copy.h"
#include "formats/tensor_files.h"
#include "package/package.h"

namespace kernelry::cli {
namespace {

std::string summary(const std::string& key, const Tensor& tensor) {
  constexpr int64_t kShown = 12;
  std::vector<double> first(std::min(tensor.shape().count(), kShown));
  copy_elements(tensor.view(), 0, std::ssize(first), DType::float64, first.data());
  std::vector<std::string> numbers;
  for (const double number : first) numbers.push_back(formatted("{:.7g}", number));
  if (tensor.shape().count() > kShown) numbers.emplace_back("...");
  return formatted("{}: {} {} = [{}]\n", key, name_of(tensor.dtype()), to_string(tensor.shape()), join(numbers));
}

}  // namespace

int run_command(const Options& options) {
  const Kernel kernel = get_kernel(options.op, options.open_device());
  const Package& package = kernel.package();
  for (const std::string& output : options.outputs) {
    const auto [key, path] = split_assignment(output);
    formats::check_extension(path);
    if (!key.empty()) in_context(package.name, [&, &name = key] { return output_index(package, name); });
  }
  const CommandCall call(options);
  const Results results = kernel(call.arguments, call.options);
  std::vector<formats::NamedTensor> all;
  for (const Port& port : package.outputs) all.push_back({port.key, results[port.key]});
  for (const std::string& output : options.outputs) {
    const auto [key, path] = split_assignment(output);
    formats::write_tensors(path, key.empty() ? all : std::vector{all[output_index(package, key)]});
  }

  Dict described;
  for (const auto& [key, tensor] : all) {
    Dict members{{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
    if (options.json && options.outputs.empty()) {
      const std::vector<double> data = to_doubles(tensor.view());
      members.emplace_back("data", List(data.begin(), data.end()));
    }
    described.emplace_back(key, members);
    if (!options.json) std::cout << summary(key, tensor);
  }
  if (options.json) std::cout << to_json(described) << '\n';
  return 0;
}

int explain_command(const Options& options) {
  const Kernel kernel = get_kernel(options.op, options.open_device());
  const CommandCall call(options);
  const Value explanation = kernel.explain(call.arguments, call.options);
  if (options.json) {
    std::cout << to_json(explanation) << '\n';
    return 0;
  }
  std::cout << formatted("{} on {} takes the variant {}\n", kernel.name(), kernel.device().kind(),
                         explanation["variant"].as_string());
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
