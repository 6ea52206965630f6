#include "cases.h"

#include "arrays.h"
#include "core/copy.h"
#include "core/text.h"
#include "harness/cases.h"

namespace kernelry::python {

std::vector<std::string> bench_names(const Kernel& kernel) {
  std::vector<std::string> names;
  for (const harness::Case& one : harness::cases_for(kernel, "bench.json")) names.push_back(one.name);
  return names;
}

nb::dict bench_case(const Kernel& kernel, const std::string& name) {
  const Package& package = kernel.package();
  const std::vector<harness::Case> cases = harness::load_cases(package, "bench.json");
  const auto one = std::ranges::find(cases, name, &harness::Case::name);
  if (one == cases.end()) fail("{} has no case '{}'", package.name, name);
  const harness::CaseCall call(*one, package);
  nb::list inputs;
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    const std::string_view key = call.arguments[i].key;
    const std::optional<size_t> port = find_port(package.inputs, key, "x");
    if (!port) fail("{} has no input {}", package.name, key);
    inputs.append(nb::make_tuple(lenient_text(key), *port, needs_values(package, key),
                                 as_numpy(dense_copy(call.inputs[i].tensor.view()))));
  }
  List outputs;
  const Value explanation = kernel.explain(call.arguments, call.options);
  for (const auto& [key, facts] : explanation["outputs"].as_dict())
    outputs.emplace_back(List{key, output_index(package, key)});
  Dict attribute_ports;
  for (const auto& [key, value] : call.options.attrs) {
    if (const auto port = port_of_attribute(package, key)) attribute_ports.emplace_back(key, *port);
  }
  auto result = nb::cast<nb::dict>(to_python(Dict{{"outputs", outputs},
                                                  {"attrs", call.options.attrs},
                                                  {"attribute_ports", attribute_ports},
                                                  {"args", one->spec["args"].members()},
                                                  {"opset", call.options.opset},
                                                  {"counted", package.counts}}));
  result["inputs"] = inputs;
  return result;
}

}  // namespace kernelry::python
