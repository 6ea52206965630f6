// The requests for the packages' test.json and bench.json.
#include "harness/bencher.h"
#include "harness/tester.h"
#include "requests.h"

namespace kernelry::js {
namespace {

using harness::Benchmark;
using harness::Tester;

// The kernel, a filter, and whether to be quick.
const Handler kTester("tester", [](std::span<const Value> arguments) -> Value {
  return keep(std::make_shared<Tester>(kept_as<Kernel>(arguments[0]),
                                       harness::Selection{arguments[1].as_string(), arguments[2].truthy()}));
});

// Gives the progress, and an outcome if there is one; nothing at the end.
const Handler kTest("test", [](std::span<const Value> arguments) -> Value {
  auto& tester = kept_as<Tester>(arguments[0]);
  if (tester.done()) return {};
  const std::optional<harness::Outcome> outcome = tester.step();
  if (!outcome) return List{tester.progress()};
  return List{tester.progress(),
              Dict{{"case", outcome->name}, {"variant", outcome->variant}, {"failure", outcome->failure}}};
});

harness::Case case_named(const Kernel& kernel, const Value& file, const Value& name) {
  for (const harness::Case& one : harness::cases_for(kernel, file.as_string())) {
    if (name == one.name) return one;
  }
  fail("{}: {} has no case '{}'", kernel.name(), file.as_string(), name.as_string());
}

// The kernel, and "test.json" or "bench.json".
const Handler kCases("cases", [](std::span<const Value> arguments) -> Value {
  List names;
  for (const harness::Case& one : harness::cases_for(kept_as<Kernel>(arguments[0]), arguments[1].as_string()))
    names.emplace_back(one.name);
  return names;
});

// The same, a case, and a variant.
const Handler kExplainCase("explainCase", [](std::span<const Value> arguments) {
  const Kernel& kernel = kept_as<Kernel>(arguments[0]);
  const harness::Case one = case_named(kernel, arguments[1], arguments[2]);
  harness::CaseCall call(one, kernel.package());
  call.options.variant = arguments[3].as_string();
  return kernel.explain(call.arguments, call.options);
});

// The kernel, a case, and a variant.
const Handler kBenchmark("benchmark", [](std::span<const Value> arguments) -> Value {
  const Kernel& kernel = kept_as<Kernel>(arguments[0]);
  return keep(
      std::make_shared<Benchmark>(kernel, case_named(kernel, "bench.json", arguments[1]), arguments[2].as_string()));
});

const Handler kWarmUp("warmUp", [](std::span<const Value> arguments) -> Value {
  const harness::Measurement facts = kept_as<Benchmark>(arguments[0]).warm_up();
  return Dict{{"variant", facts.variant}, {"bytes", facts.bytes}, {"flops", facts.flops}};
});

const Handler kRepeat("repeat", [](std::span<const Value> arguments) -> Value {
  kept_as<Benchmark>(arguments[0]).call(arguments[1].as_int());
  return {};
});

}  // namespace
}  // namespace kernelry::js
