// Names and their values, and the functions and namespaces that can be among them.
#pragma once

#include <functional>

#include "kernelry/value.h"

namespace kernelry::jinja {

// The longest text or list that an expression or a template may build.
inline constexpr size_t kMaxTextBytes = size_t{4} << 20;
inline constexpr size_t kMaxListItems = size_t{1} << 20;

class Scope {
 public:
  // The parent must outlive this scope.
  explicit Scope(const Scope* parent = nullptr, Dict names = {})
      : parent_(parent),
        names_(std::move(names)),
        lenient_(parent != nullptr && parent->lenient_),
        one_kind_of_number_(parent != nullptr && parent->one_kind_of_number_) {}

  void set(std::string_view name, Value value) { assign(names_, name, std::move(value)); }
  const Dict& names() const { return names_; }

  const Value& find(std::string_view name) const {
    const Value& value = lookup(names_, name);
    return value.is_defined() || parent_ == nullptr ? value : parent_->find(name);
  }

  // A constant called `rows` does not hide the function.
  const Value& find_function(std::string_view name) const {
    const Value& value = lookup(names_, name);
    return value.object() != nullptr || parent_ == nullptr ? value : parent_->find_function(name);
  }

  // An unknown name is an error in a manifest. In a template, whose scopes are lenient, it is false.
  bool lenient() const { return lenient_; }
  void make_lenient() { lenient_ = true; }

  // As in JavaScript, for which spec 1.0 was made: a whole real is an integer, and prints as one.
  bool one_kind_of_number() const { return one_kind_of_number_; }
  void use_one_kind_of_number() { one_kind_of_number_ = true; }

 private:
  const Scope* parent_;
  Dict names_;
  bool lenient_;
  bool one_kind_of_number_;
};

struct Arguments {
  List positional;
  Dict named;
  const Scope* scope = nullptr;  // the caller's

  // Throws when there are too few.
  const Value& operator[](size_t index) const;
  // Given by position or by name; else `fallback`.
  Value get(size_t index, std::string_view name, const Value& fallback = {}) const;
};

using Function = std::function<Value(const Arguments&)>;

struct Callable final : Value::Object {
  explicit Callable(Function function) : function(std::move(function)) {}
  Function function;
};

inline Value callable(Function function) { return Value(std::make_shared<Callable>(std::move(function))); }

// The one mutable value: it carries results out of a loop.
struct Namespace final : Value::Object {
  Dict members;
};

}  // namespace kernelry::jinja
