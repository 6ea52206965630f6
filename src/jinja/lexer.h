// Splits the text of an expression or a template's tag into tokens.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "kernelry/value.h"

namespace kernelry::jinja {

struct Token {
  enum class Kind : uint8_t { name, literal, symbol, end };
  Kind kind = Kind::end;
  std::string text;
  Value value;  // a literal's
};

// Reads from `position` up to the `closer` ("}}" or "%}", perhaps after a "-") that stands outside all brackets and
// strings, and leaves `position` there. Without a closer it reads all. The last token is Kind::end.
std::vector<Token> tokenize(std::string_view source, size_t& position, std::string_view closer = {});

}  // namespace kernelry::jinja
