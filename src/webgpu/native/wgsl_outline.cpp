#include "webgpu/native/wgsl_outline.h"

#include <algorithm>
#include <cctype>

#include "core/text.h"

namespace kernelry::webgpu {
namespace {

bool is_in_word(unsigned char letter) { return std::isalnum(letter) != 0 || letter == '_' || letter >= 0x80; }

// 0 if the text starts with no comment. Blocks nest.
size_t comment_length(std::string_view text) {
  if (text.starts_with("//")) return std::min(text.find_first_of("\n\v\f\r"), text.size());
  size_t at = 0;
  for (int depth = 0; at < text.size() && (depth > 0 || (at == 0 && text.starts_with("/*")));) {
    const int change = text.substr(at, 2) == "/*" ? 1 : (text.substr(at, 2) == "*/" ? -1 : 0);
    depth += change;
    at += change == 0 ? 1 : 2;
  }
  return at;
}

std::vector<std::string_view> tokens_of(std::string_view text) {
  std::vector<std::string_view> tokens;
  for (size_t length = 0; !text.empty(); text.remove_prefix(length)) {
    length = std::isspace(static_cast<unsigned char>(text[0])) != 0 ? 1 : comment_length(text);
    if (length > 0) continue;
    length = std::max<size_t>(std::ranges::find_if_not(text, is_in_word) - text.begin(), 1);
    tokens.push_back(text.substr(0, length));
  }
  return tokens;
}

// The first of the signs `ends` outside any brackets. Only lists care for angle brackets, which elsewhere may compare.
size_t find_outside(Tokens tokens, std::string_view ends) {
  int brackets = 0;
  int angles = 0;
  for (size_t i = 0; i < tokens.size(); ++i) {
    const char sign = tokens[i][0];
    if (brackets == 0 && (angles == 0 || (sign != ',' && sign != '>')) && ends.find(sign) != std::string_view::npos)
      return i;
    if (sign == '(' || sign == '[' || sign == '{') ++brackets;
    if (sign == ')' || sign == ']' || sign == '}') --brackets;
    if (brackets > 0 || i == 0 || i + 1 == tokens.size()) continue;
    if (sign == '<' && is_in_word(tokens[i - 1][0]) && tokens[i + 1] != "<") ++angles;
    if (sign == '>' && angles > 0) --angles;
  }
  return tokens.size();
}

Tokens from_sign(Tokens tokens, std::string_view signs) { return tokens.after(find_outside(tokens, signs)); }

Declared declared_by(Tokens tokens) {
  const size_t colon = find_outside(tokens, ":");
  return {tokens.first(colon - 1), tokens[colon - 1], tokens.after(colon + 1)};
}

std::vector<Declared> declared_in(Tokens list) {
  std::vector<Declared> all;
  for (const Tokens item : items_in(list)) all.push_back(declared_by(item));
  return all;
}

Tokens after_attributes(Tokens tokens) {
  while (tokens[0] == "@") {
    tokens = tokens.after(2);
    if (tokens[0] == "(") tokens = from_sign(tokens.after(1), ")").after(1);
  }
  return tokens;
}

}  // namespace

size_t Tokens::checked(size_t count) const {
  if (count > all_.size()) fail("its declarations cannot be read");
  return count;
}

std::string_view text_of(Tokens tokens) { return {tokens[0].begin(), tokens[tokens.size() - 1].end()}; }

std::vector<Tokens> items_in(Tokens tokens) {
  const std::string_view ends = tokens[0] == "<" ? ",>" : ",)}";
  std::vector<Tokens> items;
  do {
    tokens = tokens.after(1);
    const size_t length = find_outside(tokens, ends);
    if (length > 0) items.push_back(tokens.first(length));
    tokens = tokens.after(length);
  } while (!tokens.empty() && tokens[0] == ",");
  return items;
}

WgslOutline::WgslOutline(std::string_view wgsl) : tokens_(tokens_of(wgsl)) {
  for (Tokens rest(tokens_); !rest.empty();) rest = rest.after(std::min(take_declaration(rest), rest.size()));
}

size_t WgslOutline::take_declaration(Tokens rest) {
  const Tokens own = after_attributes(rest);
  const Tokens attributes = rest.first(rest.size() - own.size());
  if (own[0] == "fn" || own[0] == "struct") {
    const Tokens opened = from_sign(own, "{");
    const Tokens body = opened.first(find_outside(opened.after(1), "}") + 2);
    if (own[0] == "struct") structs_[own[1]] = declared_in(body);
    if (own[0] == "fn") functions[own[1]] = {attributes, own.after(2), body, declared_in(own.after(2))};
    return rest.size() - opened.size() + body.size();
  }
  const Tokens statement = own.first(find_outside(own, ";"));
  if (own[0] == "alias") aliases_[own[1]] = statement.after(3);
  if (own[0] == "var" && own[1] == "<" && own[2] == "workgroup") workgroup_variables.push_back(declared_by(statement));
  has_overrides = has_overrides || own[0] == "override";
  return attributes.size() + statement.size() + 1;
}

Tokens WgslOutline::without_aliases(Tokens type) const {
  while (aliases_.contains(type[0])) type = aliases_.at(type[0]);
  return type;
}

std::span<const Declared> WgslOutline::members_of(Tokens type) const {
  const auto found = structs_.find(without_aliases(type)[0]);
  return found != structs_.end() ? found->second : std::span<const Declared>();
}

std::set<std::string_view> WgslOutline::words_from(std::string_view function) const {
  std::set<std::string_view> words{function};
  for (std::vector open{function}; !open.empty();) {
    const Tokens body = functions.at(open.back()).body;
    open.pop_back();
    for (const std::string_view word : body) {
      if (words.insert(word).second && functions.contains(word)) open.push_back(word);
    }
  }
  return words;
}

}  // namespace kernelry::webgpu
