#include "jinja/operators.h"

#include <cmath>

#include "core/arithmetic.h"
#include "core/json.h"
#include "jinja/scope.h"

namespace kernelry::jinja {
namespace {

using Kind = Value::Kind;

bool is_whole(const Value& value) { return value.is(Kind::integer) || value.is(Kind::boolean); }

Value integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1) result = checked_multiply(result, base);
    if (exponent > 1) base = checked_multiply(base, base);
  }
  return result;
}

Value real_arithmetic(std::string_view symbol, double a, double b) {
  if (symbol == "+") return a + b;
  if (symbol == "-") return a - b;
  if (symbol == "*") return a * b;
  if (symbol == "**") return std::pow(a, b);
  if (symbol == "%") return std::fmod(a, b);
  return symbol == "/" ? a / b : std::floor(a / b);
}

Value integer_arithmetic(std::string_view symbol, int64_t a, int64_t b) {
  if (symbol == "+") return checked_add(a, b);
  if (symbol == "-") return checked_add(a, checked_multiply(b, -1));
  if (symbol == "*") return checked_multiply(a, b);
  if (symbol == "**") return b >= 0 ? integer_power(a, b) : Value(std::pow(a, b));
  if (b == 0) fail("{} {} 0 divides by zero", a, symbol);
  if (b == -1) return symbol == "%" ? 0 : checked_multiply(a, -1);  // the one quotient that can overflow
  if (symbol == "%") return a % b;
  if (a % b == 0) return a / b;
  if (symbol == "//") return a / b - ((a < 0) != (b < 0) ? 1 : 0);
  return static_cast<double>(a) / static_cast<double>(b);
}

// `first`, then `times` times `second`; both are strings or both are lists.
Value extended(const Value& first, const Value& second, int64_t times) {
  const auto build = [&](auto result, const auto& added, size_t limit) {
    if (added.empty()) return Value(result);
    if (times > 0 && result.size() + checked_multiply(times, std::ssize(added)) > limit) {
      fail("the result would be longer than {}", limit);
    }
    for (int64_t i = 0; i < times; ++i) result.insert(result.end(), added.begin(), added.end());
    return Value(std::move(result));
  };
  if (first.is(Kind::string)) return build(first.as_string(), second.as_string(), kMaxTextBytes);
  return build(first.as_list(), second.as_list(), kMaxListItems);
}

std::string represent(const Value& value) {
  return value.is(Kind::string) ? formatted("'{}'", value.as_string()) : to_text(value);
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "<") return less(left, right);
  if (symbol == ">") return less(right, left);
  if (symbol == "<=") return less(left, right) || left == right;
  if (symbol == ">=") return less(right, left) || left == right;
  if (symbol == "in") return contains(right, left);
  if (symbol == "~") return extended(to_text(left), to_text(right), 1);
  if (left.is(Kind::string) || left.is(Kind::list)) {
    if (symbol == "+") return extended(left, right, 1);
    if (symbol == "*") return extended(left.is(Kind::list) ? Value(List()) : Value(""), left, right.as_int());
  }
  if (is_whole(left) && is_whole(right)) return integer_arithmetic(symbol, left.as_int(), right.as_int());
  return real_arithmetic(symbol, left.as_real(), right.as_real());
}

bool less(const Value& left, const Value& right) {
  if (left.is(Kind::string)) return left.as_string() < right.as_string();
  return is_whole(left) && is_whole(right) ? left.as_int() < right.as_int() : left.as_real() < right.as_real();
}

bool contains(const Value& container, const Value& item) {
  if (container.is(Kind::string)) return container.as_string().find(item.as_string()) != std::string::npos;
  if (container.is(Kind::dict)) return item.is(Kind::string) && container[item.as_string()].is_defined();
  return std::ranges::find(container.items(), item) != container.items().end();
}

Value element(const Value& container, const Value& key) {
  if (key.is(Kind::string)) {
    if (container.is(Kind::list) && key.as_string() == "length") return container.as_list().size();
    const auto* names = dynamic_cast<const Namespace*>(container.object());
    return names != nullptr ? lookup(names->members, key.as_string()) : container[key.as_string()];
  }
  if (container.is(Kind::string)) return element(iterate(container), key);
  const List& items = container.items();
  const int64_t index = key.as_int() + (key.as_int() < 0 ? std::ssize(items) : 0);
  return index >= 0 && index < std::ssize(items) ? items[index] : Value();
}

Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step) {
  const List items = iterate(sequence);
  const int64_t size = std::ssize(items);
  const int64_t by = step.is(Kind::null) ? 1 : std::clamp(step.as_int(), -size - 1, size + 1);
  if (by == 0) fail("a slice's step cannot be 0");
  const int64_t low = by > 0 ? 0 : -1;
  const int64_t high = low + size;
  const auto bound = [&](const Value& given, int64_t absent) {
    if (given.is(Kind::null)) return absent;
    return std::clamp(given.as_int() + (given.as_int() < 0 ? size : 0), low, high);
  };
  const int64_t end = bound(stop, by > 0 ? high : low);
  List picked;
  for (int64_t i = bound(start, by > 0 ? low : high); by > 0 ? i < end : i > end; i += by) picked.push_back(items[i]);
  if (!sequence.is(Kind::string)) return picked;
  std::string text;
  for (const Value& letter : picked) text += letter.as_string();
  return text;
}

List iterate(const Value& container) {
  List items;
  if (container.is(Kind::string)) {
    for (const char letter : container.as_string()) items.emplace_back(std::string(1, letter));
  } else if (container.is(Kind::dict)) {
    for (const auto& [key, value] : container.as_dict()) items.emplace_back(key);
  } else {
    items = container.items();
  }
  return items;
}

std::string to_text(const Value& value) {
  std::vector<std::string> parts;
  switch (value.kind()) {
    case Kind::undefined: return "";
    case Kind::null: return "None";
    case Kind::string: return value.as_string();
    case Kind::real: return real_to_string(value.as_real());
    case Kind::object: fail("a function or a namespace cannot be printed");
    case Kind::list:
      for (const Value& item : value.as_list()) parts.push_back(represent(item));
      return formatted("[{}]", join(parts));
    case Kind::dict:
      for (const auto& [key, member] : value.as_dict()) parts.push_back(represent(key) + ": " + represent(member));
      return formatted("{{{}}}", join(parts));
    default: return to_json(value);  // booleans in lower case, as WGSL spells them
  }
}

void check_text_size(size_t bytes) {
  if (bytes > kMaxTextBytes) fail("the text grows past the limit of {} bytes", kMaxTextBytes);
}

}  // namespace kernelry::jinja
