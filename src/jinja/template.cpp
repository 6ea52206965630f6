#include "jinja/template.h"

#include "core/json.h"
#include "core/text.h"

namespace kernelry::jinja {
namespace {

constexpr std::string_view kWhitespace = " \t\r\n";
constexpr size_t kNowhere = std::string_view::npos;

class TemplateParser {
 public:
  explicit TemplateParser(std::string_view source) {
    if (source.starts_with("\xEF\xBB\xBF")) source.remove_prefix(3);  // a byte-order mark
    std::ranges::remove_copy(source, std::back_inserter(source_), '\r');
    if (source_.ends_with('\n')) source_.pop_back();
  }

  int line() const { return line_; }

  // Reads up to a tag that starts with one of `closers`, and leaves that word in closer_ and the rest in tag_.
  Body body(std::initializer_list<std::string_view> closers) {
    if (++depth_ > kMaxNesting) fail("the template nests more than {} deep", kMaxNesting);
    Body statements;
    while (true) {
      const char opener = read_text(statements);
      if (opener == '\0' && closers.size() > 0) fail("'{}' is missing", *std::rbegin(closers));
      if (opener == '\0') break;
      read_tag(opener);
      if (opener == '#') continue;
      closer_ = opener == '%' ? tag_.expect_name() : "";
      if (std::ranges::find(closers, closer_) != closers.end()) break;
      statements.push_back(statement(std::string(closer_)));
    }
    --depth_;
    return statements;
  }

 private:
  // Adds the text before the next tag, and returns the tag's second character, or 0 at the end.
  char read_text(Body& statements) {
    const std::string_view source = source_;
    size_t tag = source.find('{', position_);
    while (tag != kNowhere && source.substr(tag + 1, 1).find_first_of("{%#") != 0) tag = source.find('{', tag + 1);
    std::string_view text = source.substr(position_, tag - position_);
    const char opener = tag == kNowhere ? '\0' : source[tag + 1];
    const bool strips = opener != '\0' && source.substr(tag + 2).starts_with('-');
    if (strips) {
      text = text.substr(0, text.find_last_not_of(kWhitespace) + 1);
    } else if (opener == '%' || opener == '#') {
      const size_t indent = source.substr(0, tag).find_last_not_of(" \t") + 1;
      if (indent == 0 || source[indent - 1] == '\n') text = text.substr(0, std::max(indent, position_) - position_);
    }
    count_lines();
    if (!text.empty()) statements.push_back({Statement::Kind::text, line_, {std::string(text)}, {}, {}});
    position_ = tag == kNowhere ? source.size() : tag + (strips ? 3 : 2);
    count_lines();
    return opener;
  }

  void count_lines() {
    line_ +=
        static_cast<int>(std::ranges::count(std::string_view(source_).substr(counted_, position_ - counted_), '\n'));
    counted_ = position_;
  }

  void read_tag(char opener) {
    if (opener == '#') {
      position_ = source_.find("#}", position_);
      if (position_ == kNowhere) fail("'#}}' is missing");
      if (source_[position_ - 1] == '-') --position_;
    } else {
      tag_ = Parser(tokenize(source_, position_, opener == '{' ? "}}" : "%}"));
    }
    if (source_[position_] == '-') {
      position_ = std::min(source_.find_first_not_of(kWhitespace, position_ + 3), source_.size());
    } else {
      position_ += 2;
      if (opener != '{' && source_[position_] == '\n') ++position_;
    }
  }

  void add_body(Statement& parent, std::initializer_list<std::string_view> closers) {
    tag_.expect_end();
    parent.bodies.push_back(body(closers));
  }

  void add_names(Statement& parent, std::string_view separator) {
    parent.names.push_back(tag_.expect_name());
    while (tag_.accept(separator)) parent.names.push_back(tag_.expect_name());
  }

  void branch(Statement& parsed) {
    while (parsed.expressions.empty() || closer_ == "elif") {
      parsed.expressions.push_back(tag_.expression());
      add_body(parsed, {"elif", "else", "endif"});
    }
    if (closer_ == "else") add_body(parsed, {"endif"});
  }

  void loop(Statement& parsed) {
    add_names(parsed, ",");
    tag_.expect("in");
    parsed.expressions.push_back(tag_.disjunction());
    if (tag_.accept("if")) parsed.expressions.push_back(tag_.expression());
    add_body(parsed, {"else", "endfor"});
    if (closer_ == "else") add_body(parsed, {"endfor"});
  }

  void set(Statement& parsed) {
    add_names(parsed, ".");
    if (parsed.names.size() > 2) fail("only a name or a namespace's member can be set");
    if (!tag_.accept("=")) return add_body(parsed, {"endset"});
    parsed.expressions.push_back(tag_.expression());
  }

  void macro(Statement& parsed) {
    parsed.names.push_back(tag_.expect_name());
    tag_.expect("(");
    while (!tag_.accept(")")) {
      if (!parsed.expressions.empty()) tag_.expect(",");
      parsed.names.push_back(tag_.expect_name());
      parsed.expressions.push_back(tag_.accept("=") ? tag_.expression() : Node());
    }
    add_body(parsed, {"endmacro"});
  }

  void import(Statement& parsed) {
    parsed.expressions.push_back(tag_.expression());
    tag_.expect("import");
    add_names(parsed, ",");
    if (tag_.accept("with")) tag_.expect("context");  // imported macros always see the importer's names
  }

  void operand(Statement& parsed) { parsed.expressions.push_back(tag_.expression()); }

  Statement statement(const std::string& word) {
    struct Rule {
      std::string_view word;
      Statement::Kind kind;
      void (TemplateParser::*parse)(Statement&);
    };
    static constexpr std::array<Rule, 7> kRules{{
        {"", Statement::Kind::print, &TemplateParser::operand},
        {"if", Statement::Kind::branch, &TemplateParser::branch},
        {"for", Statement::Kind::loop, &TemplateParser::loop},
        {"set", Statement::Kind::set, &TemplateParser::set},
        {"macro", Statement::Kind::macro, &TemplateParser::macro},
        {"include", Statement::Kind::include, &TemplateParser::operand},
        {"from", Statement::Kind::import, &TemplateParser::import},
    }};
    const Rule* const end = kRules.data() + kRules.size();
    const Rule* rule = std::ranges::find(kRules.data(), end, word, &Rule::word);
    if (rule == end) fail("unexpected tag '{}'", word);
    Statement parsed{rule->kind, line_, {}, {}, {}};
    (this->*rule->parse)(parsed);
    tag_.expect_end();
    return parsed;
  }

  std::string source_;
  size_t position_ = 0;
  size_t counted_ = 0;  // line_ is the line of this position
  int line_ = 1;
  int depth_ = 0;
  Parser tag_{{Token()}};
  std::string closer_;
};

}  // namespace

Template parse_template(std::string_view name, std::string_view source) {
  TemplateParser parser(source);
  try {
    return {std::string(name), parser.body({})};
  } catch (const Error& error) {
    fail("{}:{}: {}", name, parser.line(), error.what());
  }
}

}  // namespace kernelry::jinja
