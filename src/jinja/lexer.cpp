#include "jinja/lexer.h"

#include <cctype>
#include <charconv>
#include <sstream>

#include "core/text.h"

namespace kernelry::jinja {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_word(char c) { return c == '_' || std::isalnum(static_cast<unsigned char>(c)) != 0; }

Token read_name(std::string_view rest) {
  size_t length = 0;
  while (length < rest.size() && is_word(rest[length])) ++length;
  return {Token::Kind::name, std::string(rest.substr(0, length)), {}};
}

// By a stream, because libc++ has std::from_chars for doubles only from version 20.
Token read_real(std::string_view rest) {
  const auto past_digits = [&](size_t from) {
    return std::min(rest.find_first_not_of("0123456789", from), rest.size());
  };
  size_t end = past_digits(0);
  if (rest.substr(end).starts_with('.')) end = past_digits(end + 1);
  if (end + 1 < rest.size() && (rest[end] == 'e' || rest[end] == 'E')) {
    const size_t exponent = end + (rest[end + 1] == '-' || rest[end + 1] == '+' ? 2 : 1);
    if (past_digits(exponent) > exponent) end = past_digits(exponent);
  }
  const std::string text(rest.substr(0, end));
  std::istringstream stream(text);
  stream.imbue(std::locale::classic());
  double real = 0;
  if (!(stream >> real)) fail("the number {} is out of range", text);
  return {Token::Kind::literal, text, real};
}

Token read_number(std::string_view rest) {
  const char* first = rest.data();
  const char* last = first + rest.size();
  const bool hexadecimal = rest.starts_with("0x");
  int64_t integer = 0;
  const auto read = std::from_chars(first + (hexadecimal ? 2 : 0), last, integer, hexadecimal ? 16 : 10);
  const std::string_view after(read.ptr, last);
  const bool fraction = after.size() > 1 && after[0] == '.' && is_digit(after[1]);
  if (!hexadecimal && (fraction || after.starts_with('e') || after.starts_with('E'))) {
    return read_real(rest);
  }
  if (read.ec != std::errc()) fail("the number {} is out of range", read_name(rest).text);
  return {Token::Kind::literal, std::string(first, read.ptr), integer};
}

Token read_string(std::string_view rest) {
  std::string text;
  for (size_t i = 1; i < rest.size(); ++i) {
    if (rest[i] == rest[0]) return {Token::Kind::literal, std::string(rest.substr(0, i + 1)), text};
    if (rest[i] != '\\' || i + 1 == rest.size()) {
      text += rest[i];
      continue;
    }
    const size_t escape = std::string_view("ntr").find(rest[++i]);
    text += escape == std::string_view::npos ? rest[i] : "\n\t\r"[escape];
  }
  fail("a string has no closing quote");
}

Token read_symbol(std::string_view rest) {
  for (const std::string_view pair : {"==", "!=", "<=", ">=", "//", "**"}) {
    if (rest.starts_with(pair)) return {Token::Kind::symbol, std::string(pair), {}};
  }
  if (std::string_view("+-*/%~<>=()[]{},.:|").find(rest[0]) == std::string_view::npos) {
    fail("unexpected character {}", to_json(rest.substr(0, 1)));
  }
  return {Token::Kind::symbol, std::string(1, rest[0]), {}};
}

Token read_token(std::string_view rest) {
  if (is_digit(rest[0])) return read_number(rest);
  if (is_word(rest[0])) return read_name(rest);
  return rest[0] == '"' || rest[0] == '\'' ? read_string(rest) : read_symbol(rest);
}

}  // namespace

std::vector<Token> tokenize(std::string_view source, size_t& position, std::string_view closer) {
  std::vector<Token> tokens;
  int braces = 0;
  while (true) {
    position = std::min(source.find_first_not_of(" \t\r\n", position), source.size());
    const std::string_view rest = source.substr(position);
    if (rest.empty() && !closer.empty()) fail("'{}' is missing", closer);
    if (rest.empty()) break;
    if (!closer.empty() && braces == 0 && rest.substr(rest[0] == '-' ? 1 : 0).starts_with(closer)) break;
    tokens.push_back(read_token(rest));
    position += tokens.back().text.size();
    if (rest[0] == '{') ++braces;
    if (rest[0] == '}' && braces > 0) --braces;
  }
  tokens.emplace_back();
  return tokens;
}

}  // namespace kernelry::jinja
