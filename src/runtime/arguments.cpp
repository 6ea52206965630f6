#include "runtime/arguments.h"

#include "core/cache_key.h"
#include "core/copy.h"
#include "core/json.h"
#include "core/text.h"

namespace kernelry {
namespace {

void check_reachable(std::string_view name, const Tensor& tensor, const Backend& backend) {
  if (!tensor.storage()) fail("{} is a default-constructed Tensor", name);
  if (!backend.reaches(tensor)) fail("{} is on another device than the kernel; copy it to the host first", name);
}

bool is_constant(const Tensor& tensor) { return !tensor.on_host() || host_storage(tensor)->constant(); }

Operand operand_of(const Argument& argument, const Backend& backend) {
  const auto* tensor = std::get_if<Tensor>(&argument.value);
  if (tensor != nullptr && !tensor->on_host()) return {tensor->layout(), true};
  return {backend.layout_for(host_view(argument)), tensor != nullptr && is_constant(*tensor)};
}

const Layout& layout_in(const Destination& destination) {
  const auto* view = std::get_if<MutableView>(&destination.memory);
  return view != nullptr ? *view : std::get<Tensor>(destination.memory).layout();
}

List declared_outputs(const Package& package, const CallOptions& options) {
  List declared;
  const auto declare = [&](std::string_view key, const Value& facts) {
    const size_t index = output_index(package, key);
    declared.resize(std::max(declared.size(), index + 1));
    in_context(key, [&] { check_fields(facts, {"shape", "dtype"}); });
    declared[index] = facts;
  };
  for (const Destination& destination : options.outputs) {
    const Layout& layout = layout_in(destination);
    if (package.launch) declare(destination.key, Dict{{"shape", layout.shape}, {"dtype", name_of(layout.dtype)}});
  }
  for (const auto& [key, facts] : options.declared) declare(key, facts);
  return declared;
}

[[noreturn]] void unknown_argument(const Package& package, std::string_view name) {
  if (package.manifest["attributes"][name].is_defined()) fail("{} is an attribute, so it belongs in attrs", name);
  std::vector<std::string> keys;
  for (const Port& port : package.inputs) keys.push_back(port.key);
  for (const auto& [key, spec] : package.manifest["args"].members()) keys.push_back(key);
  fail("there is no input '{}' (the operator takes {}){}", name, join(keys), suggestion(name, keys));
}

}  // namespace

void check_memory(std::string_view name, const void* data, const Layout& layout) {
  if (layout.strides.rank() != layout.shape.rank()) fail("{} has strides of another rank than its shape", name);
  if (data == nullptr && layout.shape.count() > 0)
    fail("{} is {}, but its data is null", name, to_string(layout.shape));
  if ((reinterpret_cast<uintptr_t>(data) & (size_of(layout.dtype) - 1)) != 0) {
    fail("the data of {} is not aligned for {}", name, name_of(layout.dtype));
  }
}

void check_tensors(std::span<const Argument> arguments, const Backend& backend) {
  for (const Argument& argument : arguments) {
    if (const auto* view = std::get_if<View>(&argument.value)) check_memory(argument.key, view->data, *view);
    if (const auto* tensor = std::get_if<Tensor>(&argument.value)) check_reachable(argument.key, *tensor, backend);
  }
}

List values_of(const Tensor& tensor) {
  constexpr int64_t kMaxValues = 1 << 16;
  if (tensor.shape().count() > kMaxValues) {
    fail("a tensor that shapes depend on has at most {} elements, but this is {}", kMaxValues,
         to_string(tensor.shape()));
  }
  const Tensor copy = host_tensor({tensor.dtype(), tensor.shape()});
  tensor.read(writable(copy));
  return to_list(copy.view());
}

void write_call_key(std::string& key, const Package& package, std::span<const Argument> arguments,
                    const CallOptions& options) {
  key.clear();
  append_dict(key, options.attrs);
  append_dict(key, options.tunables);
  append_text(key, options.variant);
  append_bytes(key, options.opset);
  append_dict(key, options.declared);
  if (std::ranges::any_of(package.outputs, &Port::optional) || package.launch) {
    for (const Destination& destination : options.outputs) {
      append_value(key, destination.key);
      if (package.launch) append_layout(key, layout_in(destination), 'd');
    }
  }
  for (const std::string& name : options.wanted) append_value(key, name);
  key += '.';
  const bool reads_values = std::ranges::count(package.inputs, Port::Use::values, &Port::use) > 0;
  for (const Argument& argument : arguments) {
    append_text(key, argument.key);
    if (reads_values && !std::holds_alternative<Value>(argument.value) && needs_values(package, argument.key)) {
      append_value(key, values_of(tensor_of(argument)));
    }
    if (const auto* view = std::get_if<View>(&argument.value)) {
      append_layout(key, *view, 'v');
    } else if (const auto* tensor = std::get_if<Tensor>(&argument.value)) {
      const char on_host = is_constant(*tensor) ? 'c' : 'v';
      append_layout(key, tensor->layout(), tensor->on_host() ? on_host : 'g');
    } else {
      append_value(key, std::get<Value>(argument.value));
    }
  }
}

MatchedCall match_arguments(const Package& package, std::span<const Argument> arguments, const CallOptions& options,
                            const Backend& backend) {
  MatchedCall matched{Call{{}, {}, options.attrs, options.opset},
                      std::vector<std::optional<size_t>>(package.inputs.size())};
  const auto want = [&](std::string_view key) {
    const size_t index = output_index(package, key);
    if (!port_at(package.outputs, index, "outputs").optional) return;
    matched.call.wanted.resize(std::max(matched.call.wanted.size(), index + 1));
    matched.call.wanted[index] = true;
  };
  matched.call.declared = declared_outputs(package, options);
  std::ranges::for_each(keys_of(options.declared), want);
  std::ranges::for_each(options.wanted, want);
  std::ranges::for_each(options.outputs, want, &Destination::key);
  // Where every output is optional, as LSTM's are, a call that names none gets them all.
  if (matched.call.wanted.empty() && !package.launch && std::ranges::all_of(package.outputs, &Port::optional))
    matched.call.wanted.assign(package.outputs.size(), true);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Argument& argument = arguments[i];
    const auto* scalar = std::get_if<Value>(&argument.value);
    if (package.manifest["args"][argument.key].is_defined()) {
      if (scalar == nullptr) fail("{} must be a number, not a tensor", argument.key);
      if (lookup(matched.call.scalars, argument.key).is_defined()) fail("{} is given twice", argument.key);
      matched.call.scalars.emplace_back(argument.key, *scalar);
      continue;
    }
    const std::optional<size_t> port = find_port(package.inputs, argument.key, "x");
    if (!port) unknown_argument(package, argument.key);
    const bool by_values = use_of(package, *port) == Port::Use::values;
    if (scalar != nullptr && !by_values)
      fail("{} must be a tensor, but is {}", argument.key, to_json(*scalar).substr(0, 60));
    matched.argument_of_input.resize(std::max(matched.argument_of_input.size(), *port + 1));
    if (const auto earlier = matched.argument_of_input[*port]) {
      fail("{} and {} are the same input", arguments[*earlier].key, argument.key);
    }
    matched.argument_of_input[*port] = i;
    Operand operand =
        scalar != nullptr ? operand_of_value(package, package.inputs[*port], *scalar) : operand_of(argument, backend);
    if (scalar == nullptr && by_values) operand.values = values_of(tensor_of(argument));
    matched.call.inputs.resize(matched.argument_of_input.size());
    matched.call.inputs[*port] = operand;
  }
  for (size_t port = 0; port < matched.argument_of_input.size(); ++port) {
    if (use_of(package, port) != Port::Use::data) matched.argument_of_input[port].reset();
  }
  return matched;
}

void match_destinations(const Package& package, const std::vector<Layout>& outputs, const CallOptions& options,
                        const Backend& backend, std::span<const Destination*> matched) {
  for (const Destination& destination : options.outputs) {
    const size_t port = output_index(package, destination.key);
    if (port >= outputs.size()) fail("there is no output {}, only {} outputs", destination.key, outputs.size());
    if (matched[port] != nullptr) fail("{} and {} are the same output", matched[port]->key, destination.key);
    matched[port] = &destination;
    const auto* view = std::get_if<MutableView>(&destination.memory);
    const Layout& given = layout_in(destination);
    if (view != nullptr) {
      check_memory(destination.key, view->data, given);
    } else {
      check_reachable(destination.key, std::get<Tensor>(destination.memory), backend);
    }
    const Layout& wanted = outputs[port];
    if (given.dtype != wanted.dtype || given.shape != wanted.shape) {
      fail("the output {} is {} {}, but its destination is {} {}", destination.key, name_of(wanted.dtype),
           to_string(wanted.shape), name_of(given.dtype), to_string(given.shape));
    }
    if (!given.is_dense()) fail("the destination of {} must be dense and row-major", destination.key);
  }
}

}  // namespace kernelry
