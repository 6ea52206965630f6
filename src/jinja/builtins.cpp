#include "jinja/builtins.h"

#include <cmath>
#include <map>

#include "core/arithmetic.h"
#include "jinja/operators.h"

namespace kernelry::jinja {
namespace {

using Kind = Value::Kind;
using Args = const Arguments&;
using Table = std::map<std::string_view, Value (*)(Args)>;

Value apply(const Table& table, std::string_view what, std::string_view name, Args arguments) {
  const auto found = table.find(name);
  if (found == table.end()) fail("unknown {} '{}'", what, name);
  return in_context(name, [&] { return found->second(arguments); });
}

Value joined_text(Args a) {
  const std::string separator = to_text(a.get(1, "d", ""));
  std::vector<std::string> parts;
  size_t bytes = 0;
  for (const Value& item : iterate(a[0])) {
    parts.push_back(to_text(item));
    check_text_size(bytes += parts.back().size() + separator.size());
  }
  return join(parts, separator);
}

Value replaced(Args a) {
  const std::string text = to_text(a[0]);
  const std::string& from = a[1].as_string();
  if (from.empty()) fail("the text to replace is empty");
  std::string result;
  size_t done = 0;
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, done)) {
    check_text_size(result.append(text, done, at - done).append(to_text(a[2])).size());
    done = at + from.size();
  }
  return result.append(text, done);
}

// As in Jinja, neither the first line nor a blank one is indented.
Value indented(Args a) {
  const int64_t width = std::max<int64_t>(a.get(1, "width", 4).as_int(), 0);
  check_text_size(width);
  std::string result;
  for (const char letter : to_text(a[0])) {
    if (letter != '\n' && result.ends_with('\n')) check_text_size(result.append(width, ' ').size());
    result += letter;
  }
  return result;
}

Value trimmed(Args a) {
  const std::string text = to_text(a[0]);
  const size_t first = text.find_first_not_of(" \t\r\n");
  return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

Value sorted(Args a) {
  List items = iterate(a[0]);
  std::ranges::stable_sort(items, less);
  return items;
}

Value summed(Args a) {
  Value sum = 0;
  for (const Value& item : iterate(a[0])) sum = apply_operator("+", sum, item);
  return sum;
}

Value dict_view(Args a, Value (*pick)(const Dict::value_type&)) {
  List items;
  for (const auto& member : a[0].as_dict()) items.push_back(pick(member));
  return items;
}

Value range(Args a) {
  const bool from_zero = a.positional.size() == 1;
  const int64_t start = from_zero ? 0 : a[0].as_int();
  const int64_t stop = a[from_zero ? 0 : 1].as_int();
  const int64_t step = a.get(2, "step", 1).as_int();
  if (step == 0) fail("the step cannot be 0");
  List items;
  for (int64_t i = start; step > 0 ? i < stop : i > stop; i = checked_add(i, step)) {
    if (items.size() == kMaxListItems) fail("a range has at most {} items", kMaxListItems);
    items.emplace_back(i);
  }
  return items;
}

Value is_iterable(Args a) { return a[0].is(Kind::list) || a[0].is(Kind::string) || a[0].is(Kind::dict); }

Value upper_case(Args a) {
  std::string text = to_text(a[0]);
  for (char& letter : text) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  return text;
}

Value make_namespace(Args a) {
  auto names = std::make_shared<Namespace>();
  names->members = a.named;
  return Value(names);
}

}  // namespace

const Value& Arguments::operator[](size_t index) const {
  if (index >= positional.size()) fail("argument {} is missing", index + 1);
  return positional[index];
}

Value Arguments::get(size_t index, std::string_view name, const Value& fallback) const {
  if (index < positional.size()) return positional[index];
  const Value& value = lookup(named, name);
  return value.is_defined() ? value : fallback;
}

Value apply_filter(std::string_view name, const Arguments& arguments) {
  static const Table kFilters{
      {"abs", [](Args a) { return less(a[0], 0) ? apply_operator("*", a[0], -1) : a[0]; }},
      {"default", [](Args a) { return a[0].is_defined() ? a[0] : a.get(1, "default_value", ""); }},
      {"first", [](Args a) { return element(iterate(a[0]), 0); }},
      {"float", [](Args a) { return Value(a[0].as_real()); }},
      {"indent", indented},
      {"int", [](Args a) { return Value((a[0].is(Kind::real) ? Value(std::trunc(a[0].as_real())) : a[0]).as_int()); }},
      {"join", joined_text},
      {"last", [](Args a) { return element(iterate(a[0]), -1); }},
      {"length", [](Args a) { return Value(iterate(a[0]).size()); }},
      {"list", [](Args a) { return Value(iterate(a[0])); }},
      {"lower", [](Args a) { return Value(lower_case(to_text(a[0]))); }},
      {"max", [](Args a) { return element(sorted(a), -1); }},
      {"min", [](Args a) { return element(sorted(a), 0); }},
      {"replace", replaced},
      {"reverse", [](Args a) { return slice(a[0], nullptr, nullptr, -1); }},
      {"sort", sorted},
      {"string", [](Args a) { return Value(to_text(a[0])); }},
      {"sum", summed},
      {"tojson", [](Args a) { return Value(to_json(a[0])); }},
      {"trim", trimmed},
      {"upper", upper_case},
  };
  return apply(kFilters, "filter", name, arguments);
}

bool apply_test(std::string_view name, const Arguments& arguments) {
  static const Table kTests{
      {"boolean", [](Args a) { return Value(a[0].is(Kind::boolean)); }},
      {"defined", [](Args a) { return Value(a[0].is_defined()); }},
      {"divisibleby", [](Args a) { return Value(apply_operator("%", a[0], a[1]) == 0); }},
      {"even", [](Args a) { return Value(a[0].as_int() % 2 == 0); }},
      {"false", [](Args a) { return Value(a[0].is(Kind::boolean) && !a[0].truthy()); }},
      {"float", [](Args a) { return Value(a[0].is(Kind::real)); }},
      {"integer", [](Args a) { return Value(a[0].is(Kind::integer)); }},
      {"iterable", is_iterable},
      {"mapping", [](Args a) { return Value(a[0].is(Kind::dict)); }},
      {"none", [](Args a) { return Value(a[0].is(Kind::null)); }},
      {"number", [](Args a) { return Value(a[0].is_number()); }},
      {"odd", [](Args a) { return Value(a[0].as_int() % 2 != 0); }},
      {"sequence", is_iterable},
      {"string", [](Args a) { return Value(a[0].is(Kind::string)); }},
      {"true", [](Args a) { return Value(a[0].is(Kind::boolean) && a[0].truthy()); }},
      {"undefined", [](Args a) { return Value(!a[0].is_defined()); }},
  };
  return apply(kTests, "test", name, arguments).truthy();
}

Value call_method(std::string_view name, const Arguments& arguments) {
  static const Table kMethods{
      {"endswith", [](Args a) { return Value(a[0].as_string().ends_with(a[1].as_string())); }},
      {"startswith", [](Args a) { return Value(a[0].as_string().starts_with(a[1].as_string())); }},
      {"get", [](Args a) { return contains(a[0], a[1]) ? element(a[0], a[1]) : a.get(2, "default", nullptr); }},
      {"has", [](Args a) { return Value(contains(a[0], a[1])); }},
      {"items", [](Args a) { return dict_view(a, [](const auto& m) { return Value(List{m.first, m.second}); }); }},
      {"keys", [](Args a) { return dict_view(a, [](const auto& m) { return Value(m.first); }); }},
      {"values", [](Args a) { return dict_view(a, [](const auto& m) { return m.second; }); }},
  };
  return apply(kMethods, "method", name, arguments);
}

const Scope& builtin_scope() {
  static const Scope kScope(nullptr, {{"range", callable(range)}, {"namespace", callable(make_namespace)}});
  return kScope;
}

}  // namespace kernelry::jinja
