// Bounds the work of expressions and templates from outside, whose loops could each handle huge values.
#pragma once

#include "kernelry/value.h"

namespace kernelry::jinja {

// While one lives, what this thread evaluates is counted. One inside another shares the outer one's allowance.
class Budget {
 public:
  Budget();
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();
};

// Counts the value and all that it holds. Throws when the allowance is used up.
void spend_on(const Value& value);

}  // namespace kernelry::jinja
