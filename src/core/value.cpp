#include "kernelry/value.h"

#include <cmath>

#include "core/text.h"

namespace kernelry {
namespace {

[[noreturn]] void wrong_kind(const Value& value, std::string_view expected) {
  constexpr size_t kShown = 60;
  if (!value.is_defined()) fail("expected {}, but there is nothing", expected);
  const std::string text = to_json(value);
  fail("expected {}, but got {}{}", expected, text.substr(0, kShown), text.size() > kShown ? "..." : "");
}

const Value& undefined() {
  static const Value kUndefined;
  return kUndefined;
}

}  // namespace

Value::Value(const Shape& shape) : Value(List(shape.begin(), shape.end())) {}
Value::Value(List items) : data_(std::make_shared<const List>(std::move(items))) {}
Value::Value(Dict members) : data_(std::make_shared<const Dict>(std::move(members))) {}
// Out of line, because the variant's are large and values are built in many places.
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) { return *this = Value(other); }  // `other` may be a part of this
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

bool Value::truthy() const {
  switch (kind()) {
    case Kind::undefined:
    case Kind::null: return false;
    case Kind::string: return !as_string().empty();
    case Kind::list: return !as_list().empty();
    case Kind::dict: return !as_dict().empty();
    case Kind::object: return true;
    default: return as_real() != 0;
  }
}

int64_t Value::as_int() const {
  if (const auto* integer = std::get_if<int64_t>(&data_)) return *integer;
  if (const auto* boolean = std::get_if<bool>(&data_)) return *boolean ? 1 : 0;
  const auto* real = std::get_if<double>(&data_);
  if (real == nullptr || *real != std::trunc(*real) || std::fabs(*real) >= 0x1p63) wrong_kind(*this, "an integer");
  return static_cast<int64_t>(*real);
}

double Value::as_real() const {
  if (const auto* real = std::get_if<double>(&data_)) return *real;
  if (!is(Kind::integer) && !is(Kind::boolean)) wrong_kind(*this, "a number");
  return static_cast<double>(as_int());
}

const std::string& Value::as_string() const {
  if (!is(Kind::string)) wrong_kind(*this, "a string");
  return std::get<std::string>(data_);
}

const List& Value::as_list() const {
  if (!is(Kind::list)) wrong_kind(*this, "a list");
  return *std::get<std::shared_ptr<const List>>(data_);
}

const Dict& Value::as_dict() const {
  if (!is(Kind::dict)) wrong_kind(*this, "an object");
  return *std::get<std::shared_ptr<const Dict>>(data_);
}

Shape Value::as_shape() const {
  Shape shape;
  for (const Value& size : as_list()) shape.push_back(size.as_int());
  return shape;
}

Value::Object* Value::object() const {
  return is(Kind::object) ? std::get<std::shared_ptr<Object>>(data_).get() : nullptr;
}

const Value& Value::operator[](std::string_view key) const {
  return is(Kind::dict) ? lookup(as_dict(), key) : undefined();
}

const List& Value::items() const {
  static const List kNone;
  return is_defined() ? as_list() : kNone;
}

const Dict& Value::members() const {
  static const Dict kNone;
  return is_defined() ? as_dict() : kNone;
}

bool Value::operator==(const Value& other) const {
  const auto numeric = [](const Value& value) { return value.is_number() || value.is(Kind::boolean); };
  if (kind() != other.kind()) return numeric(*this) && numeric(other) && as_real() == other.as_real();
  if (is(Kind::list)) return as_list() == other.as_list();
  if (!is(Kind::dict)) return data_ == other.data_;
  return as_dict().size() == other.as_dict().size() &&
         std::ranges::all_of(as_dict(), [&](const auto& member) { return other[member.first] == member.second; });
}

const Value& lookup(const Dict& dict, std::string_view key) {
  for (const auto& [name, value] : dict) {
    if (name == key) return value;
  }
  return undefined();
}

void assign(Dict& dict, std::string_view key, Value value) {
  const auto member = std::ranges::find(dict, key, &Dict::value_type::first);
  if (member == dict.end()) {
    dict.emplace_back(key, std::move(value));
  } else {
    member->second = std::move(value);
  }
}

}  // namespace kernelry
