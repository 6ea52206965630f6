#include "runtime/arguments.h"

#include "core/json.h"
#include "core/lru_cache.h"
#include "core/text.h"

namespace kernelry {
namespace {

void check_reachable(std::string_view name, const Tensor& tensor, const Backend& backend) {
  if (!tensor.storage()) fail("{} is a default-constructed Tensor", name);
  if (!backend.reaches(tensor)) fail("{} is on another device than the kernel; copy it to the host first", name);
}

bool is_constant(const Tensor& tensor) { return !tensor.on_host() || host_storage(tensor)->constant(); }

void append_text(std::string& key, std::string_view text) {
  append_bytes(key, text.size());
  key += text;
}

void append_layout(std::string& key, const Layout& layout, char where) {
  key.append({where, static_cast<char>(layout.dtype), static_cast<char>(layout.shape.rank())});
  for (const Shape* numbers : {&layout.shape, &layout.strides}) {
    key.append(reinterpret_cast<const char*>(numbers->begin()), numbers->rank() * sizeof(int64_t));
  }
}

void append_value(std::string& key, const Value& value) {
  key += static_cast<char>(value.kind());
  switch (value.kind()) {
    case Value::Kind::integer: return append_bytes(key, value.as_int());
    case Value::Kind::real: return append_bytes(key, value.as_real());
    case Value::Kind::string: return append_text(key, value.as_string());
    default: return append_text(key, to_json(value));
  }
}

void append_dict(std::string& key, const Dict& dict) {
  append_bytes(key, dict.size());
  for (const auto& [name, value] : dict) {
    append_text(key, name);
    append_value(key, value);
  }
}

Operand operand_of(const Argument& argument, const Backend& backend) {
  const auto* tensor = std::get_if<Tensor>(&argument.value);
  if (tensor != nullptr && !tensor->on_host()) return {tensor->layout(), true};
  return {backend.layout_for(host_view(argument)), tensor != nullptr && is_constant(*tensor)};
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

void write_call_key(std::string& key, std::span<const Argument> arguments, const CallOptions& options) {
  key.clear();
  append_dict(key, options.attrs);
  append_dict(key, options.tunables);
  append_text(key, options.variant);
  for (const Argument& argument : arguments) {
    append_text(key, argument.key);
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

MatchedCall match_arguments(const Package& package, std::span<const Argument> arguments, const Dict& attrs,
                            const Backend& backend) {
  MatchedCall matched{{std::vector<std::optional<Operand>>(package.inputs.size()), {}, attrs},
                      std::vector<std::optional<size_t>>(package.inputs.size())};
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
    if (scalar != nullptr) fail("{} must be a tensor, but is {}", argument.key, to_json(*scalar).substr(0, 60));
    if (const auto earlier = matched.argument_of_input[*port]) {
      fail("{} and {} are the same input", arguments[*earlier].key, argument.key);
    }
    matched.argument_of_input[*port] = i;
    matched.call.inputs[*port] = operand_of(argument, backend);
  }
  return matched;
}

std::vector<const Destination*> match_destinations(const Package& package, const std::vector<Layout>& outputs,
                                                   const CallOptions& options, const Backend& backend) {
  std::vector<const Destination*> matched(outputs.size());
  for (const Destination& destination : options.outputs) {
    const size_t port = output_index(package, destination.key);
    if (matched[port] != nullptr) fail("{} and {} are the same output", matched[port]->key, destination.key);
    matched[port] = &destination;
    const auto* view = std::get_if<MutableView>(&destination.memory);
    const Layout& given = view != nullptr ? *view : std::get<Tensor>(destination.memory).layout();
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
  return matched;
}

}  // namespace kernelry
