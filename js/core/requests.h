// The front asks the core by name, with a list of values. An instance of the module serves one device.
#pragma once

#include <unordered_map>

#include "core/text.h"
#include "plan/backend.h"

namespace kernelry::js {

// A file defines these at namespace scope.
struct Handler {
  Handler(const char* name, Value (*answer)(std::span<const Value> arguments));
};

// The one that the request "open" has opened.
const Device& device();

// What the front holds by number, until its request "drop".
int64_t keep(std::shared_ptr<void> object);
const std::shared_ptr<void>& kept(const Value& number);

template <class T>
T& kept_as(const Value& number) {
  return *static_cast<T*>(kept(number).get());
}

}  // namespace kernelry::js
