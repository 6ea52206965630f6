// Values as bytes, the way that they cross between the core and src/codec.ts: a tag, then numbers in little-endian.
#pragma once

#include <string>

#include "kernelry/value.h"

namespace kernelry::js {

void encode(const Value& value, std::string& bytes);

// The bytes are trusted.
Value decode(const char*& bytes);

}  // namespace kernelry::js
