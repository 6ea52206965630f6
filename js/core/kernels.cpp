// The requests for operators.
#include "package/card.h"
#include "tensors.h"

namespace kernelry::js {
namespace {

// After the kernel and its arguments come the attributes, the destinations, the wanted keys, the variant, the
// tunables and the opset.
CallOptions options_of(std::span<const Value> arguments) {
  CallOptions options{.attrs = arguments[2].members(),
                      .variant = arguments[5].as_string(),
                      .tunables = arguments[6].members(),
                      .opset = static_cast<int>(arguments[7].as_int())};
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

// The name and the version. Gives its number, its full name, and each output's key and ONNX name.
const Handler kKernel("kernel", [](std::span<const Value> arguments) -> Value {
  const auto kernel =
      std::make_shared<Kernel>(get_kernel(arguments[0].as_string(), device(), static_cast<int>(arguments[1].as_int())));
  List outputs;
  for (const Port& port : kernel->package().outputs) outputs.emplace_back(List{port.key, port.role});
  return List{keep(kernel), kernel->name(), outputs};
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

// Gives each output under its key, but for those that had a destination.
const Handler kCall("call", [](std::span<const Value> arguments) -> Value {
  const CallOptions options = options_of(arguments);
  const auto& kernel = kept_as<Kernel>(arguments[0]);
  const Results results = kernel(arguments_of(arguments[1]), options);
  const auto port_of = [&](const Destination& destination) { return output_index(kernel.package(), destination.key); };
  List outputs;
  for (size_t i = 0; i < results.tensors().size(); ++i) {
    if (!results.tensors()[i].storage() || std::ranges::count(options.outputs, i, port_of) > 0) continue;
    outputs.emplace_back(List{results.key(i), handed_over(results.tensors()[i])});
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
