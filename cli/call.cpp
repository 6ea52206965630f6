#include "call.h"

#include <filesystem>

#include "core/text.h"
#include "formats/tensor_files.h"
#include "harness/cases.h"

namespace kernelry::cli {
namespace {

// JSON if it is that, else the text itself.
Value value_of(const std::string& text) {
  try {
    return parse_json(text);
  } catch (const Error&) {
    return text;
  }
}

Tensor seeded_tensor(const std::string& key, const std::string& text) {
  const size_t bracket = text.find('[');
  return in_context(key, [&] {
    return harness::make_input(Dict{{"shape", value_of(text.substr(bracket))}}, dtype_named(text.substr(0, bracket)),
                               key)
        .tensor;
  });
}

Tensor tensor_in_file(const std::string& text) {
  constexpr std::string_view kNamed = ".safetensors:";
  const size_t mark = text.rfind(kNamed);
  const size_t colon = mark == std::string::npos ? text.size() : mark + kNamed.size() - 1;
  const auto tensors = formats::read_tensors(text.substr(0, colon), text.substr(std::min(colon + 1, text.size())));
  if (tensors.size() != 1) fail("{} holds {} tensors; choose one with {}:NAME", text, tensors.size(), text);
  return tensors[0].tensor;
}

}  // namespace

std::pair<std::string, std::string> split_assignment(const std::string& text) {
  const size_t equals = text.find('=');
  // A path may have an "=" of its own, and a model's input a "." or a "/".
  std::error_code ignored;
  const auto in_folder = [&] {
    return std::filesystem::is_directory(std::filesystem::path(text.substr(0, equals)).parent_path(), ignored);
  };
  if (equals == std::string::npos || std::filesystem::exists(text, ignored) || in_folder()) return {"", text};
  return {text.substr(0, equals), text.substr(equals + 1)};
}

Dict assignments(const std::vector<std::string>& texts) {
  Dict values;
  for (const std::string& text : texts) {
    const auto [name, rest] = split_assignment(text);
    if (name.empty()) throw UsageError(formatted("expected NAME=VALUE, but got '{}'", text));
    assign(values, name, value_of(rest));
  }
  return values;
}

CommandCall::CommandCall(const Options& given)
    : options{.attrs = assignments(given.attrs), .variant = given.variant, .tunables = assignments(given.tunables)} {
  for (const std::string& text : given.inputs) add_input(text);
  for (const std::string& text : given.declared) {
    const auto [key, rest] = split_assignment(text);
    const size_t bracket = rest.find('[');
    if (key.empty() || bracket == std::string::npos)
      throw UsageError(formatted("expected KEY=TYPE[SHAPE], but got '{}'", text));
    assign(options.declared, key, Dict{{"dtype", rest.substr(0, bracket)}, {"shape", value_of(rest.substr(bracket))}});
  }
}

void CommandCall::add_input(const std::string& text) {
  const auto [key, rest] = split_assignment(text);
  if (key.empty()) {
    if (!rest.ends_with(".safetensors")) throw UsageError(formatted("expected KEY=FILE, but got '{}'", text));
    for (const auto& [name, tensor] : formats::read_tensors(rest))
      arguments.push_back({keys_.emplace_back(name), tensor});
  } else if (const Value number = value_of(rest); number.is_number() || number.is(Value::Kind::list)) {
    arguments.push_back({keys_.emplace_back(key), number});
  } else {
    const bool seeded = rest.ends_with(']') && rest.find('[') < rest.find('.');
    arguments.push_back({keys_.emplace_back(key), seeded ? seeded_tensor(key, rest) : tensor_in_file(rest)});
  }
}

}  // namespace kernelry::cli
