// The attributes of the operators that undo a sliding window.
#pragma once

#include "core/text.h"
#include "kernelry/value.h"

namespace kernelry::scatter {

// A list of `count` numbers from `least` up, which is also the default of each. Unlike window::numbers_of() it
// takes the pads of any number of axes.
inline std::vector<int64_t> window_numbers(const Value& given, std::string_view name, size_t count, int64_t least) {
  std::vector<int64_t> numbers(count, least);
  if (given.is(Value::Kind::null)) return numbers;
  bool valid = given.is(Value::Kind::list) && given.as_list().size() == count;
  for (size_t i = 0; valid && i < count; ++i) {
    numbers[i] = given.as_list()[i].as_int();
    valid = numbers[i] >= least;
  }
  if (!valid) refuse("{} is {}, but must be {} numbers from {} up", name, to_json(given), count, least);
  return numbers;
}

}  // namespace kernelry::scatter
