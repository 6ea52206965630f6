#include "results.h"

#include <iostream>

#include "call.h"
#include "core/copy.h"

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

void check_outputs(const Options& options) {
  for (const std::string& output : options.outputs) formats::check_extension(split_assignment(output).second);
}

void report_results(const Options& options, const std::vector<formats::NamedTensor>& all,
                    const std::function<formats::NamedTensor(const std::string&)>& find) {
  for (const std::string& output : options.outputs) {
    const auto [key, path] = split_assignment(output);
    formats::write_tensors(path, key.empty() ? all : std::vector{find(key)});
  }

  Dict described;
  for (const auto& [key, tensor] : all) {
    Dict members{{"dtype", name_of(tensor.dtype())}, {"shape", tensor.shape()}};
    if (options.json && options.outputs.empty()) members.emplace_back("data", to_list(tensor.view()));
    described.emplace_back(key, members);
    if (!options.json) std::cout << summary(key, tensor);
  }
  if (options.json) std::cout << to_json(described) << '\n';
}

}  // namespace kernelry::cli
