// A JSON-like value: attributes, manifests, and what expressions compute.
#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "kernelry/shape.h"

namespace kernelry {

class Value;
using List = std::vector<Value>;
// Keeps the order of its keys.
using Dict = std::vector<std::pair<std::string, Value>>;

// Immutable and cheap to copy. Each as_*() throws an Error that shows the value when it is of another kind.
class Value {
 public:
  // What only expressions hold: functions and namespaces.
  class Object {
   public:
    virtual ~Object() = default;
  };

  enum class Kind : uint8_t { undefined, null, boolean, integer, real, string, list, dict, object };

  Value() = default;
  Value(std::nullptr_t) : data_(nullptr) {}
  Value(bool value) : data_(value) {}
  template <std::integral T>
  Value(T value) : data_(static_cast<int64_t>(value)) {}
  Value(double value) : data_(value) {}
  Value(const char* text) : data_(std::string(text)) {}
  Value(std::string_view text) : data_(std::string(text)) {}
  Value(std::string text) : data_(std::move(text)) {}
  Value(const Shape& shape);
  Value(List items);
  Value(Dict members);
  explicit Value(std::shared_ptr<Object> object) : data_(std::move(object)) {}
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  Kind kind() const { return static_cast<Kind>(data_.index()); }
  bool is(Kind other) const { return kind() == other; }
  bool is_defined() const { return !is(Kind::undefined); }
  bool is_number() const { return is(Kind::integer) || is(Kind::real); }

  // Jinja's truth: false for undefined, null, zero and what is empty.
  bool truthy() const;
  int64_t as_int() const;  // also from a boolean or a whole real
  double as_real() const;  // also from a boolean or an integer
  const std::string& as_string() const;
  const List& as_list() const;
  const Dict& as_dict() const;
  Shape as_shape() const;
  Object* object() const;  // null for other kinds

  // A dict's member; undefined when it is missing or this is no dict.
  const Value& operator[](std::string_view key) const;
  // As as_list() and as_dict(), but empty for an undefined value.
  const List& items() const;
  const Dict& members() const;

  bool operator==(const Value& other) const;

 private:
  std::variant<std::monostate, std::nullptr_t, bool, int64_t, double, std::string, std::shared_ptr<const List>,
               std::shared_ptr<const Dict>, std::shared_ptr<Object>>
      data_;
};

// The member named `key`, or an undefined value.
const Value& lookup(const Dict& dict, std::string_view key);
// Replaces the member named `key`, or appends it.
void assign(Dict& dict, std::string_view key, Value value);

// JSON text, on one line. JSON has no NaN or infinities, so they become the strings "nan", "inf" and "-inf".
std::string to_json(const Value& value);
Value parse_json(std::string_view text);

}  // namespace kernelry
