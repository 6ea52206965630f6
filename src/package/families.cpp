#include "package/families.h"

#include "core/json.h"
#include "core/text.h"
#include "jinja/budget.h"
#include "jinja/operators.h"

namespace kernelry {
namespace {

constexpr size_t kMaxFamilyMembers = 1024;
constexpr std::string_view kOmit = "@omit";

// A text that is one placeholder takes the value whole, of whatever kind. Other braces stay.
Value filled_text(const std::string& text, const Dict& names) {
  std::string result;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t end = text[at] == '{' ? text.find_first_of("{}", at + 1) : std::string::npos;
    const bool closed = end != std::string::npos && text[end] == '}';
    const Value value = closed ? lookup(names, std::string_view(text).substr(at + 1, end - at - 1)) : Value();
    if (value.is_defined() && at == 0 && end + 1 == text.size()) return value;
    result += value.is_defined() ? jinja::to_text(value) : std::string(1, text[at]);
    jinja::check_text_size(result.size());
    if (value.is_defined()) at = end;
  }
  return result;
}

Value filled(const Value& pattern, const Dict& names) {
  if (pattern.is(Value::Kind::string)) {
    Value text = filled_text(pattern.as_string(), names);
    jinja::spend_on(text);
    return text;
  }
  jinja::spend_on({});
  if (pattern.is(Value::Kind::list)) {
    List items;
    for (const Value& item : pattern.as_list()) items.push_back(filled(item, names));
    std::erase(items, Value(kOmit));
    return items;
  }
  if (!pattern.is(Value::Kind::dict)) return pattern;
  Dict members;
  for (const auto& [key, member] : pattern.as_dict())
    members.emplace_back(jinja::to_text(filled(key, names)), filled(member, names));
  std::erase_if(members, [](const auto& member) { return member.first == kOmit || member.second == kOmit; });
  return members;
}

// An axis whose values are objects also names their members.
Dict with_axis(Dict names, const std::string& axis, const Value& value) {
  assign(names, axis, value);
  if (!value.is(Value::Kind::dict)) return names;
  for (const auto& [key, member] : value.as_dict()) {
    assign(names, key, member);
    assign(names, formatted("{}.{}", axis, key), member);
  }
  return names;
}

std::vector<Dict> members_of(const Value& family) {
  std::vector<Dict> members;
  const Value cases = merged(List{Dict()}, family["cases"]);
  for (const Value& names : cases.as_list()) members.push_back(names.as_dict());
  for (const auto& [axis, values] : family["axes"].members()) {
    std::vector<Dict> more;
    for (const Dict& names : members) {
      for (const Value& value : values.as_list()) more.push_back(with_axis(names, axis, value));
      if (more.size() > kMaxFamilyMembers) break;
    }
    members = std::move(more);
  }
  if (members.size() > kMaxFamilyMembers) fail("a family has at most {} variants", kMaxFamilyMembers);
  return members;
}

}  // namespace

List variants_of_family(const Value& family) {
  // The variant stands beside the axes, or under its own name.
  Dict pattern = family.as_dict();
  std::erase_if(pattern, [](const auto& member) { return member.first == "axes" || member.first == "cases"; });
  if (family["variant"].is_defined()) {
    check_fields(pattern, {"variant", "id", "description"});
    pattern = family["variant"].as_dict();
  }
  List variants;
  for (const Dict& names : members_of(family)) {
    const Value variant = filled(pattern, names);
    if (variant["id"].is_defined() || !lookup(pattern, "id").is_defined()) variants.push_back(variant);
  }
  return variants;
}

}  // namespace kernelry
