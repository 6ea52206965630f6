// What the operators of expressions do to values.
#pragma once

#include "kernelry/value.h"

namespace kernelry::jinja {

// Every binary operator but `and` and `or`. Unlike Jinja's, `/` gives an integer when the quotient is whole, and
// `%` keeps the dividend's sign.
Value apply_operator(std::string_view symbol, const Value& left, const Value& right);

bool less(const Value& left, const Value& right);
bool contains(const Value& container, const Value& item);

// Undefined when there is no such element.
Value element(const Value& container, const Value& key);
Value slice(const Value& sequence, const Value& start, const Value& stop, const Value& step);

// What a `for` walks: a list's items, a dict's keys or a string's letters.
List iterate(const Value& container);

// The text that a template prints.
std::string to_text(const Value& value);

// Throws past kMaxTextBytes.
void check_text_size(size_t bytes);

}  // namespace kernelry::jinja
