#include "plan/bindings.h"

#include <bit>
#include <cmath>

#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "plan/gpu_storage.h"

namespace kernelry {
namespace {

// The call key comes first, since a port that is updated has its role twice.
std::string tensor_name(const Value& binding) {
  return merged(merged(binding["name"], binding["semantic"]), binding["arg"]).as_string();
}

// Each $name is a constant, else a type variable, else something derived.
std::string substituted(const std::string& text, const jinja::Scope& scope) {
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  const size_t dollar = text.find('$');
  if (dollar == std::string::npos) return text;
  const size_t end = std::min(text.find_first_not_of(kLetters, dollar + 1), text.size());
  const std::string name = text.substr(dollar + 1, end - dollar - 1);
  Value value = scope.find("constants")[name];
  if (!value.is_defined()) value = scope.find("dtypes")[name];
  if (!value.is_defined()) value = scope.find(name);
  if (!value.is_defined()) fail("'${}' is neither a constant nor a type variable", name);
  if (end == text.size() || text.find('$', end) == std::string::npos)
    return text.substr(0, dollar) + jinja::to_text(value) + text.substr(end);
  if (std::ranges::count(text, '$') > kMaxNesting) fail("a type names more than {} constants", kMaxNesting);
  return text.substr(0, dollar) + jinja::to_text(value) + substituted(text.substr(end), scope);
}

// A scalar, a vector of them, or an array of vectors of four: the types that lie in a uniform without gaps.
struct FieldType {
  explicit FieldType(const std::string& type) {
    std::string_view rest = type;
    const bool array = rest.starts_with("array<vec4");
    if (array) rest.remove_prefix(6);
    if (rest.starts_with("vec") && rest.size() > 4 && rest[3] >= '2' && rest[3] <= '4') {
      words = rest[3] - '0';
      rest.remove_prefix(rest[4] == '<' ? 5 : 4);
    } else if (rest != "u32" && rest != "i32" && rest != "f32") {
      rest = "";
    }
    kind = rest.empty() || rest.starts_with("f16") ? ' ' : rest[0];
    if (kind != 'u' && kind != 'i' && kind != 'f') fail("a uniform's field cannot have the type '{}'", type);
    alignment = words == 3 ? 4 : words;
    if (array) words *= std::clamp<int64_t>(parse_json(array_length(type)).as_int(), 1, 4096);
  }

  static std::string array_length(const std::string& type) {
    const size_t comma = type.rfind(',');
    return comma == std::string::npos ? "" : type.substr(comma + 1, type.find_first_of("u>", comma) - comma - 1);
  }

  uint32_t word_of(const std::string& name, const Value& value) const {
    if (kind == 'f') return std::bit_cast<uint32_t>(static_cast<float>(value.as_real()));
    const double whole = std::trunc(value.as_real());
    const double least = kind == 'u' ? 0 : -0x1p31;
    if (!(whole >= least && whole < least + 0x1p32)) refuse("{} is {}, which is no {}32", name, to_json(value), kind);
    return static_cast<uint32_t>(static_cast<int64_t>(whole));
  }

  char kind = 'u';
  int64_t words = 1;
  int64_t alignment = 1;
};

void flatten(const Value& value, List& numbers) {
  if (!value.is(Value::Kind::list)) return numbers.push_back(value);
  for (const Value& item : value.as_list()) flatten(item, numbers);
}

std::string bind_struct(const Value& binding, const jinja::Scope& scope, Dispatch& dispatch) {
  std::vector<uint32_t> words;
  std::string members;
  for (const Value& field : binding["struct"]["fields"].as_list()) {
    const std::string name = text_field(field, "name");
    const std::string type = substituted(text_field(field, "type"), scope);
    const FieldType layout(type);
    List numbers;
    flatten(jinja::evaluate_json(field["value"], scope), numbers);
    if (std::ssize(numbers) > layout.words) fail("{} has {} numbers, too many for {}", name, numbers.size(), type);
    numbers.resize(layout.words, 0);
    words.resize(round_up(std::ssize(words), layout.alignment));
    for (const Value& number : numbers) words.push_back(in_context(name, [&] { return layout.word_of(name, number); }));
    members += formatted("  {}: {},\n", name, type);
  }
  return declare_uniform(text_field(binding, "name"), text_field(binding["struct"], "name", "Params"), members, words,
                         dispatch);
}

// The shader may ask for arrayLength(), so the binding ends with the last element that is partly used.
int64_t element_bytes(const std::string& type) {
  if (!type.starts_with("vec") || type.size() < 5)
    return type.ends_with("32") || type.ends_with("32>") || type == "f16" ? 4 : kGpuPadding;
  const bool half = type.ends_with('h') || type.ends_with("f16>");
  return (type[3] == '2' ? 2 : 4) * (half ? 2 : 4);
}

std::string bind_buffer(const Value& spec, const std::vector<Resource>& resources, const jinja::Scope& scope,
                        Dispatch& dispatch) {
  const Resource& resource = find_resource(resources, tensor_name(spec));
  const std::string type = substituted(text_field(spec, "elementType", wgsl_scalar(resource.stored)), scope);
  Binding binding = binding_of(Dict(), resource, scope.find("device"));
  const Value& buffer = spec["buffer"];
  binding.writable =
      buffer["type"].is_defined() ? buffer["type"] == "storage" : resource.source != Binding::Source::input;
  if (jinja::evaluate_json(buffer["readOnlyWhen"], scope).truthy()) binding.writable = false;
  const auto used = static_cast<int64_t>(bytes_of(resource.stored, std::max<int64_t>(resource.count, 1)));
  std::string length;
  if (const Value& code = spec["length"]; code.is_defined()) {
    const Value plain = code.is(Value::Kind::string) ? substituted(code.as_string(), scope) : code;
    length = formatted(", {}", jinja::evaluate_json(plain, scope).as_int());
  } else {
    binding.bytes = round_up(used, element_bytes(type));
  }
  return declare_buffer(text_field(spec, "name"), type + length, binding, dispatch);
}

}  // namespace

bool is_absent(const Value& binding, const Value& present) { return present[tensor_name(binding)] == false; }

std::string bind_listed(const List& bindings, const std::vector<Resource>& resources, const jinja::Scope& scope,
                        Dispatch& dispatch) {
  std::string declarations;
  for (const Value& binding : bindings) {
    declarations += in_context(text_field(binding, "name"), [&] {
      if (binding["struct"].is_defined()) return bind_struct(binding, scope, dispatch);
      return is_absent(binding, scope.find("present")) ? "" : bind_buffer(binding, resources, scope, dispatch);
    });
  }
  return declarations;
}

}  // namespace kernelry
