#include "package/blame.h"

#include <algorithm>

namespace kernelry {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

// A member or an item. Those inside it follow it.
struct Member {
  size_t depth = 0;
  int line = 0;
  std::string name = {};  // a member's key; or of an item, its id or role
  std::string text = {};  // its value, if that is a string
};

// Moves `at` from the opening quote to the closing one.
std::string read_string(std::string_view json, size_t& at) {
  const size_t start = at;
  for (++at; at < json.size() && json[at] != '"'; ++at) at += json[at] == '\\' ? 1 : 0;
  try {
    return parse_json(json.substr(start, at + 1 - start)).as_string();
  } catch (const Error&) {
    return "";
  }
}

// The first entry is the document. It takes any text, valid or not.
std::vector<Member> outline_of(std::string_view json) {
  std::vector<Member> entries;
  std::vector<size_t> open;
  bool after_key = false;
  int line = 1;
  for (size_t at = 0; at < json.size(); ++at) {
    const char letter = json[at];
    line += letter == '\n' ? 1 : 0;
    if (letter == ',' || letter == '}' || letter == ']') after_key = false;
    if ((letter == '}' || letter == ']') && !open.empty()) open.pop_back();
    if (letter != '"' && letter != '{' && letter != '[') continue;
    if (!after_key) entries.push_back({open.size(), line});
    Member& entry = entries.back();
    if (letter != '"') open.push_back(entries.size() - 1);
    const std::string text = letter == '"' ? read_string(json, at) : "";
    const size_t next = json.find_first_not_of(" \t\r\n", at + 1);
    after_key = letter == '"' && next != kNowhere && json[next] == ':';
    (after_key ? entry.name : entry.text) = text;
    const bool names_item = !after_key && !open.empty() && (entry.name == "id" || entry.name == "role");
    if (names_item && entries[open.back()].name.empty()) entries[open.back()].name = text;
  }
  return entries;
}

// The outermost entry that fits inside the first one, with those inside it. Empty if there is none.
template <class Fits>
std::span<const Member> inside(std::span<const Member> outer, const Fits& fits) {
  size_t best = 0;
  for (size_t i = 1; i < outer.size(); ++i) {
    if (fits(outer[i]) && (best == 0 || outer[i].depth < outer[best].depth)) best = i;
  }
  if (best == 0) return {};
  size_t end = best + 1;
  while (end < outer.size() && outer[end].depth > outer[best].depth) ++end;
  return outer.subspan(best, end - best);
}

std::vector<std::string_view> quoted_in(std::string_view message, char quote) {
  std::vector<std::string_view> quoted;
  for (size_t start = message.find(quote); start != kNowhere;) {
    const size_t end = message.find(quote, start + 1);
    if (end == kNowhere) break;
    quoted.push_back(message.substr(start + 1, end - start - 1));
    start = message.find(quote, end + 1);
  }
  return quoted;
}

// Follows the places that start the message, as in "variants: tiled: passes: ", and removes them.
std::span<const Member> follow_places(std::span<const Member> entries, std::string_view& message) {
  for (size_t colon = message.find(": "); colon != kNowhere; colon = message.find(": ")) {
    const auto next = inside(entries, [&](const Member& entry) { return entry.name == message.substr(0, colon); });
    if (next.empty()) break;
    entries = next;
    message.remove_prefix(colon + 2);
  }
  return entries;
}

// 0 if it is not known.
int line_of(std::span<const Member> document, Blame blame, std::string_view message) {
  constexpr size_t kQuotedLength = 200;  // longer expressions are cut
  const std::span<const Member> place = follow_places(document, message);
  std::vector<std::string_view> expressions = quoted_in(message, '`');
  std::ranges::reverse(expressions);  // the innermost first
  for (const std::string_view code : expressions) {
    const auto is_code = [&](const Member& entry) {
      return !code.empty() && entry.text.substr(0, kQuotedLength) == code;
    };
    for (const std::span<const Member> within : {place, document}) {
      if (const auto found = inside(within, is_code); !found.empty()) return found[0].line;
    }
  }
  if (blame == Blame::expression) return 0;
  for (const std::string_view word : quoted_in(message, '\'')) {
    const auto is_word = [&](const Member& entry) {
      return !word.empty() && (entry.name == word || entry.text == word);
    };
    if (const auto found = inside(place, is_word); !found.empty()) return found[0].line;
  }
  return place.size() < document.size() ? place[0].line : 0;
}

}  // namespace

std::string blamed(const PackageFiles& files, const std::string& name, Blame blame, const std::string& message) {
  if (message.find(".jinja:") != kNowhere || message.find(files.path_of(name) + ":") != kNowhere) return message;
  const int line = line_of(outline_of(files.find(name).value_or("")), blame, message);
  if (line > 0) return formatted("{}:{}: {}", files.path_of(name), line, message);
  return blame == Blame::file ? formatted("{}: {}", files.path_of(name), message) : message;
}

}  // namespace kernelry
