// The only file that includes nlohmann/json, which is slow to compile.
#include "core/json.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "core/files.h"
#include "core/text.h"

namespace kernelry {
namespace {

using Json = nlohmann::json;

class ValueBuilder final : public Json::json_sax_t {
 public:
  Value result;

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_unsigned(uint64_t value) override {
    return value > std::numeric_limits<int64_t>::max() ? add(static_cast<double>(value)) : add(value);
  }
  bool number_float(double value, const std::string& /*text*/) override { return add(value); }
  bool string(std::string& value) override { return add(std::move(value)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_object() override { return close(std::move(open_.back().members)); }
  bool end_array() override { return close(std::move(open_.back().items)); }

  bool key(std::string& name) override {
    if (!open_.back().names.insert(name).second) fail("the field '{}' is given twice", name);
    open_.back().members.emplace_back(std::move(name), Value());
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();
    fail("not valid JSON: {}", message.substr(message.find("] ") + 2));  // after the library's own error code
  }

 private:
  struct Container {
    List items;
    Dict members;
    std::set<std::string> names;
  };

  bool open() {
    if (open_.size() == kMaxNesting) fail("the JSON nests more than {} deep", kMaxNesting);
    open_.emplace_back();
    return true;
  }

  bool close(Value container) {
    open_.pop_back();
    return add(std::move(container));
  }

  bool add(Value value) {
    if (open_.empty()) {
      result = std::move(value);
    } else if (open_.back().members.empty()) {
      open_.back().items.push_back(std::move(value));
    } else {
      open_.back().members.back().second = std::move(value);
    }
    return true;
  }

  std::vector<Container> open_;
};

std::string quote(const std::string& text) { return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace); }

}  // namespace

Value parse_json(std::string_view text) {
  refuse_stand_in(text, "JSON");
  ValueBuilder builder;
  Json::sax_parse(text, &builder);
  return builder.result;
}

std::string real_to_string(double value) {
  if (std::isnan(value)) return "nan";
  const std::string text = formatted("{}", value);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

std::string to_json(const Value& value) {
  std::vector<std::string> parts;
  switch (value.kind()) {
    case Value::Kind::boolean: return value.truthy() ? "true" : "false";
    case Value::Kind::integer: return std::to_string(value.as_int());
    case Value::Kind::string: return quote(value.as_string());
    case Value::Kind::real:
      return std::isfinite(value.as_real()) ? real_to_string(value.as_real()) : quote(real_to_string(value.as_real()));
    case Value::Kind::list:
      for (const Value& item : value.as_list()) parts.push_back(to_json(item));
      return formatted("[{}]", join(parts));
    case Value::Kind::dict:
      for (const auto& [key, member] : value.as_dict()) parts.push_back(quote(key) + ": " + to_json(member));
      return formatted("{{{}}}", join(parts));
    default: return "null";
  }
}

void check_fields(const Value& object, const std::vector<std::string>& known) {
  for (const auto& [name, value] : object.members()) {
    if (std::ranges::find(known, name) == known.end()) fail("unknown field '{}'{}", name, suggestion(name, known));
  }
}

std::string text_field(const Value& object, std::string_view name, const Value& fallback) {
  return in_context(name, [&] { return merged(fallback, object[name]).as_string(); });
}

Dict without(const Value& object, const std::vector<std::string>& names) {
  Dict members = object.as_dict();
  std::erase_if(members, [&](const auto& member) { return std::ranges::count(names, member.first) > 0; });
  return members;
}

std::vector<std::string> keys_of(const Dict& dict) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : dict) keys.push_back(key);
  return keys;
}

Value merged(const Value& base, const Value& overrides) {
  if (!overrides.is_defined()) return base;
  if (!base.is(Value::Kind::dict) || !overrides.is(Value::Kind::dict)) return overrides;
  Dict members = base.as_dict();
  for (const auto& [key, value] : overrides.as_dict()) assign(members, key, merged(base[key], value));
  return members;
}

}  // namespace kernelry
