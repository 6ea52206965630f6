#include "harness/bencher.h"

#include <deque>

#include "core/clock.h"
#include "core/strided.h"
#include "jinja/evaluate.h"
#include "package/functions.h"

namespace kernelry::harness {
namespace {

// Inputs rotate through this much memory, so that large ones come from no cache. Small ones are meant to.
constexpr double kRotatedBytes = 256 << 20;
constexpr double kLargeBytes = 16 << 20;

}  // namespace

Measurement measure(const Kernel& kernel, const Case& one, const std::string& variant, double seconds) {
  CaseCall call(one);
  call.options.variant = variant;
  Measurement result;
  Dict shapes;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& input = call.inputs[i].tensor;
    result.bytes += static_cast<double>(bytes_of(input.dtype(), input.shape().count()));
    shapes.emplace_back(call.arguments[i].key, input.shape());
  }
  std::vector<std::vector<Argument>> sets(
      result.bytes < kLargeBytes ? 1 : static_cast<size_t>(kRotatedBytes / result.bytes) + 1, call.arguments);
  for (std::vector<Argument>& arguments : sets) {
    for (size_t i = 0; i < call.inputs.size(); ++i)
      arguments[i].value = kernel.device().tensor(call.inputs[i].tensor.view());
    kernel(arguments, call.options);  // compiles and packs
  }
  result.variant = kernel.explain(sets[0], call.options)["variant"].as_string();
  const Results outputs = kernel(sets[0], call.options);
  std::deque<std::string> keys;
  for (size_t i = 0; i < outputs.tensors().size(); ++i) {
    const Tensor& output = outputs.tensors()[i];
    if (!output.storage()) continue;
    call.options.outputs.push_back({keys.emplace_back(outputs.key(i)), output});
    result.bytes += static_cast<double>(bytes_of(output.dtype(), output.shape().count()));
    shapes.emplace_back(keys.back(), output.shape());
  }
  result.flops = jinja::evaluate_json(one.spec["flops"].is_defined() ? one.spec["flops"] : 0,
                                      jinja::Scope(&function_scope(), {{"shapes", shapes}}))
                     .as_real();

  size_t next = 0;
  const auto time_calls = [&](int64_t calls) {
    const double start = now();
    for (int64_t i = 0; i < calls; ++i) kernel(sets[next++ % sets.size()], call.options);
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
