// Helpers for reading JSON documents strictly.
#pragma once

#include <string>
#include <vector>

#include "kernelry/value.h"

namespace kernelry {

// How deep JSON documents, expressions and templates may nest.
inline constexpr int kMaxNesting = 64;

// Throws for a member of `object` whose name is not in `known`: a misspelt field must not be ignored.
void check_fields(const Value& object, const std::vector<std::string>& known);

std::vector<std::string> keys_of(const Dict& dict);

// The member, or the fallback. Throws, naming it, unless that is a text.
std::string text_field(const Value& object, std::string_view name, const Value& fallback = {});

Dict without(const Value& object, const std::vector<std::string>& names);

// `base` with the members of `overrides`. Objects merge member by member; anything else replaces.
Value merged(const Value& base, const Value& overrides);

// The shortest text that reads back as this number, always with a point or an exponent when it is finite.
std::string real_to_string(double value);

}  // namespace kernelry
