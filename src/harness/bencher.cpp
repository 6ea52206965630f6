#include "harness/bencher.h"

#include "core/clock.h"
#include "core/json.h"
#include "core/strided.h"
#include "jinja/evaluate.h"
#include "package/functions.h"

namespace kernelry::harness {
namespace {

double bytes_in(const Tensor& tensor) { return static_cast<double>(bytes_of(tensor.dtype(), tensor.shape().count())); }

}  // namespace

size_t rotated_sets(double bytes) {
  constexpr double kRotatedBytes = 256 << 20;
  constexpr double kLargeBytes = 16 << 20;
  return bytes < kLargeBytes ? 1 : static_cast<size_t>(kRotatedBytes / bytes) + 1;
}

Benchmark::Benchmark(Kernel kernel, Case one, const std::string& variant)
    : kernel_(std::move(kernel)), case_(std::move(one)), call_(case_, kernel_.package()) {
  call_.options.variant = variant;
  double bytes = 0;
  for (const Guarded& input : call_.inputs) bytes += bytes_in(input.tensor);
  sets_.assign(rotated_sets(bytes), call_.arguments);
  for (std::vector<Argument>& arguments : sets_) {
    for (size_t i = 0; i < call_.inputs.size(); ++i) {
      if (needs_values(kernel_.package(), arguments[i].key)) continue;
      arguments[i].value = kernel_.device().tensor(call_.inputs[i].tensor.view());
    }
  }
}

Measurement Benchmark::warm_up() {
  call_.options.outputs.clear();
  const Results outputs = kernel_(sets_[0], call_.options);
  Measurement result{explanation()["variant"].as_string()};
  Dict shapes;
  const auto count = [&](std::string_view key, const Tensor& tensor) {
    result.bytes += bytes_in(tensor);
    shapes.emplace_back(key, tensor.shape());
  };
  for (size_t i = 0; i < call_.inputs.size(); ++i) count(call_.arguments[i].key, call_.inputs[i].tensor);
  for (size_t i = 0; i < outputs.tensors().size(); ++i) {
    const Tensor& output = outputs.tensors()[i];
    if (!output.storage()) continue;
    output_keys_.emplace_back(outputs.key(i));
    if (!kernel_.package().counts) call_.options.outputs.push_back({output_keys_.back(), output});
    count(output_keys_.back(), output);
  }
  const jinja::Scope scope(&function_scope(), {{"shapes", shapes}});
  result.flops = jinja::evaluate_json(merged(0, case_.spec["flops"]), scope).as_real();
  call(std::ssize(sets_));
  return result;
}

void Benchmark::call(int64_t times) {
  for (int64_t i = 0; i < times; ++i) kernel_(sets_[next_++ % sets_.size()], call_.options);
}

Measurement measure(const Kernel& kernel, const Case& one, const std::string& variant, double seconds) {
  Benchmark benchmark(kernel, one, variant);
  Measurement result = benchmark.warm_up();
  const auto time_calls = [&](int64_t calls) {
    const double start = now();
    benchmark.call(calls);
    kernel.device().synchronize();
    return now() - start;
  };
  std::array<double, 5> rounds{};
  kernel.device().synchronize();
  int64_t calls = 1;
  while (time_calls(calls) < seconds / (1.5 * rounds.size())) calls *= 2;
  for (double& round : rounds) round = time_calls(calls) / static_cast<double>(calls);
  std::ranges::sort(rounds);
  result.seconds = rounds[2];
  result.spread = (rounds[3] - rounds[1]) / 2 / rounds[2];
  return result;
}

}  // namespace kernelry::harness
