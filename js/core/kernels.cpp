// The requests for operators.
#include "front.h"
#include "package/bundle.h"
#include "package/card.h"
#include "tensors.h"

namespace kernelry::js {
namespace {

// After the kernel and its arguments come the attributes, the destinations, the wanted keys, the variant, the
// tunables, the opset and what is declared of the outputs.
CallOptions options_of(std::span<const Value> arguments) {
  CallOptions options{.attrs = arguments[2].members(),
                      .variant = arguments[5].as_string(),
                      .tunables = arguments[6].members(),
                      .opset = static_cast<int>(arguments[7].as_int()),
                      .declared = arguments[8].members()};
  for (const Argument& destination : arguments_of(arguments[3]))
    options.outputs.push_back({destination.key, std::get<Tensor>(destination.value)});
  for (const Value& key : arguments[4].as_list()) options.wanted.push_back(key.as_string());
  return options;
}

// For requests that run nothing, and so take tensors without elements.
std::vector<Argument> outlined(const Kernel& kernel, const Value& listed) {
  std::vector<Argument> arguments = arguments_of(listed);
  for (const Argument& argument : arguments) {
    if (std::holds_alternative<View>(argument.value) && needs_values(kernel.package(), argument.key))
      fail("{}: shapes depend on the elements of {}, so it needs its data", kernel.name(), argument.key);
  }
  return arguments;
}

List list_of(const std::vector<std::string>& names) { return {names.begin(), names.end()}; }

const Handler kList("listKernels", [](std::span<const Value>) -> Value { return list_of(list_kernels()); });

// From the front's number for a file and its size.
std::string bytes_of_file(const Value& name) {
  const auto number = static_cast<int32_t>(name.as_list()[0].as_int());
  std::string bytes(name.as_list()[1].as_int(), '\0');
  front_fetch_file(number, 0, bytes.data(), static_cast<double>(bytes.size()));
  front_release_file(number);
  return bytes;
}

// A place, its bundle so far, and whether to verify.
const Handler kFilesToFetch("filesToFetch", [](std::span<const Value> arguments) -> Value {
  return list_of(files_to_fetch(arguments[0].as_string(), bytes_of_file(arguments[1]), arguments[2].truthy()));
});

// A name, or a place and its bundle; then the version, whether to verify, and the expected name. Gives the kernel's
// number, its full name, each output's key and ONNX name, and the place of the one that goes by `y`, or -1.
const Handler kKernel("kernel", [](std::span<const Value> arguments) -> Value {
  const std::string& name = arguments[0].as_string();
  const LoadOptions options{static_cast<int>(arguments[2].as_int()), arguments[3].truthy(), arguments[4].as_string()};
  const auto kernel = std::make_shared<Kernel>(
      arguments[1].is_defined() ? Kernel(package_in_bundle(name, bytes_of_file(arguments[1]), options), device())
                                : get_kernel(name, device(), options));
  List outputs;
  for (const Port& port : kernel->package().outputs) outputs.emplace_back(List{port.key, port.role});
  const std::optional<size_t> main = find_port(kernel->package().outputs, "y", "y");
  return List{keep(kernel), kernel->name(), outputs, main ? static_cast<int64_t>(*main) : -1};
});

const Handler kVariants("variants", [](std::span<const Value> arguments) -> Value {
  return list_of(kept_as<Kernel>(arguments[0]).variants());
});

const Handler kCard("card", [](std::span<const Value> arguments) -> Value {
  return card_of(kept_as<Kernel>(arguments[0]).package());
});

const Handler kNeedsValues("needsValues", [](std::span<const Value> arguments) -> Value {
  return needs_values(kept_as<Kernel>(arguments[0]).package(), arguments[1].as_string());
});

const Handler kOutputKey("outputKey", [](std::span<const Value> arguments) -> Value {
  const Package& package = kept_as<Kernel>(arguments[0]).package();
  return in_context(package.name, [&] {
    return port_at(package.outputs, output_index(package, arguments[1].as_string()), "outputs").key;
  });
});

// If outputs are counted and the device could not be waited for, their facts; else nothing.
Value uncounted(const Kernel& kernel, std::span<const Argument> inputs, const CallOptions& options,
                const Results& results) {
  const Package& package = kernel.package();
  if (!package.counts || !results.tensors().back().storage()) return {};
  const auto is_count = [&](std::string_view key) { return output_index(package, key) + 1 == package.outputs.size(); };
  if (std::ranges::any_of(options.wanted, is_count) ||
      std::ranges::any_of(options.outputs, is_count, &Destination::key))
    return {};
  return kernel.explain(inputs, options)["outputs"];
}

// Gives each output under its key, but for those that had a destination. One whose size is yet to be read comes with
// that axis and its place among the counts, which are then the last output.
const Handler kCall("call", [](std::span<const Value> arguments) -> Value {
  const CallOptions options = options_of(arguments);
  const auto& kernel = kept_as<Kernel>(arguments[0]);
  const std::vector<Argument> inputs = arguments_of(arguments[1]);
  const Results results = kernel(inputs, options);
  const Value facts = uncounted(kernel, inputs, options, results);
  const auto port_of = [&](const Destination& destination) { return output_index(kernel.package(), destination.key); };
  List outputs;
  for (size_t i = 0; i < results.tensors().size(); ++i) {
    if (!results.tensors()[i].storage() || std::ranges::count(options.outputs, i, port_of) > 0) continue;
    List output{results.key(i), handed_over(results.tensors()[i])};
    if (facts.is_defined()) output.insert(output.end(), {facts[results.key(i)]["counted"], i});
    outputs.emplace_back(std::move(output));
  }
  return outputs;
});

const Handler kCompile("compile", [](std::span<const Value> arguments) -> Value {
  const auto& kernel = kept_as<Kernel>(arguments[0]);
  kernel.compile(outlined(kernel, arguments[1]), options_of(arguments));
  return {};
});

const Handler kExplain("explain", [](std::span<const Value> arguments) {
  const auto& kernel = kept_as<Kernel>(arguments[0]);
  return kernel.explain(outlined(kernel, arguments[1]), options_of(arguments));
});

}  // namespace
}  // namespace kernelry::js
