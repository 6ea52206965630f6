#include "jinja/parser.h"

#include "core/json.h"
#include "core/text.h"

namespace kernelry::jinja {
namespace {

// A chain such as a + b + c + ... needs no nesting to parse, but is evaluated recursively.
constexpr int kMaxHeight = 4 * kMaxNesting;

void adopt(Node& parent, Node child) {
  parent.height = std::max(parent.height, child.height + 1);
  if (parent.height > kMaxHeight) fail("the expression chains more than {} operations", kMaxHeight);
  parent.children.push_back(std::move(child));
}

template <class... Children>
Node make(Node::Kind kind, std::string_view text, Children... children) {
  Node node{.kind = kind, .text = std::string(text)};
  (adopt(node, std::move(children)), ...);
  return node;
}

Node literal(Value value) { return {.value = std::move(value)}; }

}  // namespace

const Token& Parser::peek(size_t ahead) const { return tokens_[std::min(position_ + ahead, tokens_.size() - 1)]; }

bool Parser::next_is(std::string_view text, size_t ahead) const { return peek(ahead).text == text; }

bool Parser::accept(std::string_view text) {
  if (!next_is(text)) return false;
  ++position_;
  return true;
}

void Parser::unexpected(std::string_view wanted) const {
  if (peek().kind == Token::Kind::end) fail("expected {}, but the expression ends", wanted);
  fail("expected {}, but found '{}'", wanted, peek().text);
}

void Parser::expect(std::string_view text) {
  if (!accept(text)) unexpected(formatted("'{}'", text));
}

std::string Parser::expect_name() {
  if (peek().kind != Token::Kind::name) unexpected("a name");
  return tokens_[position_++].text;
}

void Parser::expect_end() const {
  if (peek().kind != Token::Kind::end) unexpected("the end of the expression");
}

Node Parser::nested(Node (Parser::*rule)()) {
  if (++depth_ > kMaxNesting) fail("the expression nests more than {} deep", kMaxNesting);
  Node node = (this->*rule)();
  --depth_;
  return node;
}

Node Parser::chain(std::initializer_list<std::string_view> operators, Node (Parser::*operand)()) {
  Node left = (this->*operand)();
  while (true) {
    const auto* found = std::ranges::find_if(operators, [&](std::string_view text) { return accept(text); });
    if (found == operators.end()) return left;
    left = make(Node::Kind::binary, *found, std::move(left), (this->*operand)());
  }
}

Node Parser::expression() { return nested(&Parser::conditional); }

Node Parser::conditional() {
  Node chosen = disjunction();
  if (!accept("if")) return chosen;
  Node condition = disjunction();
  return make(Node::Kind::conditional, "", std::move(condition), std::move(chosen),
              accept("else") ? expression() : Node());
}

Node Parser::disjunction() { return chain({"or"}, &Parser::conjunction); }
Node Parser::conjunction() { return chain({"and"}, &Parser::negation); }
Node Parser::negation() {
  return accept("not") ? make(Node::Kind::unary, "not", nested(&Parser::negation)) : comparison();
}
Node Parser::sum() { return chain({"+", "-"}, &Parser::concatenation); }
Node Parser::concatenation() { return chain({"~"}, &Parser::product); }
Node Parser::product() { return chain({"*", "/", "//", "%"}, &Parser::power); }
Node Parser::power() { return chain({"**"}, &Parser::filtered); }

// a < b < c means a < b and b < c.
Node Parser::comparison() {
  Node left = sum();
  Node all;
  for (bool first = true;; first = false) {
    const bool negated = next_is("not") && next_is("in", 1) && accept("not");
    const auto operators = {"==", "!=", "<", "<=", ">", ">=", "in"};
    const auto* found = std::ranges::find_if(operators, [&](const char* text) { return accept(text); });
    if (found == operators.end()) return first ? std::move(left) : std::move(all);
    Node right = sum();
    Node link = make(Node::Kind::binary, *found, std::move(left), right);
    if (negated) link = make(Node::Kind::unary, "not", std::move(link));
    all = first ? std::move(link) : make(Node::Kind::binary, "and", std::move(all), std::move(link));
    left = std::move(right);
  }
}

Node Parser::filtered() {
  Node node = signed_operand();
  while (next_is("|") || next_is("is")) {
    const Node::Kind kind = next_is("|") ? Node::Kind::filter : Node::Kind::test;
    ++position_;
    const bool negated = kind == Node::Kind::test && accept("not");
    std::string name = expect_name();
    node = with_arguments(kind, std::move(name), std::move(node), accept("("));
    if (kind == Node::Kind::test && peek().kind == Token::Kind::literal) adopt(node, primary());  // x is divisibleby 4
    if (negated) node = make(Node::Kind::unary, "not", std::move(node));
  }
  return node;
}

Node Parser::signed_operand() {
  if (accept("-")) return make(Node::Kind::unary, "-", nested(&Parser::signed_operand));
  return accept("+") ? nested(&Parser::signed_operand) : postfix();
}

Node Parser::postfix() {
  Node node = primary();
  while (true) {
    if (accept(".")) {
      node = make(Node::Kind::index, "", std::move(node), literal(expect_name()));
    } else if (accept("[")) {
      node = subscript(std::move(node));
    } else if (accept("(")) {
      node = with_arguments(Node::Kind::call, "", std::move(node), true);
    } else {
      return node;
    }
  }
}

Node Parser::subscript(Node object) {
  const auto bound = [&] { return next_is(":") || next_is("]") ? literal(nullptr) : expression(); };
  Node node = make(Node::Kind::index, "", std::move(object), next_is(":") ? bound() : expression());
  if (accept(":")) {
    node.kind = Node::Kind::slice;
    adopt(node, bound());
    adopt(node, accept(":") ? bound() : literal(nullptr));
  }
  expect("]");
  return node;
}

Node Parser::with_arguments(Node::Kind kind, std::string text, Node first, bool parenthesized) {
  Node node = make(kind, "", std::move(first));
  node.text = std::move(text);
  while (parenthesized && !accept(")")) {
    if (peek().kind == Token::Kind::name && next_is("=", 1)) {
      node.keywords.push_back(expect_name());
      expect("=");
    } else if (!node.keywords.empty()) {
      unexpected("a keyword argument");
    }
    adopt(node, expression());
    if (!next_is(")") && !accept(",")) unexpected("',' or ')'");
  }
  return node;
}

Node Parser::primary() {
  if (peek().kind == Token::Kind::literal) return literal(tokens_[position_++].value);
  if (accept("true") || accept("True")) return literal(true);
  if (accept("false") || accept("False")) return literal(false);
  if (accept("none") || accept("None") || accept("null")) return literal(nullptr);
  if (peek().kind == Token::Kind::name) return make(Node::Kind::name, expect_name());
  const size_t bracket = peek().kind == Token::Kind::symbol ? std::string_view("([{").find(peek().text) : 3;
  if (bracket > 2) unexpected("a value");
  ++position_;
  const std::string closer(1, ")]}"[bracket]);
  Node node = make(closer == "}" ? Node::Kind::dict : Node::Kind::list, "");
  while (!accept(closer)) {
    Node item = expression();
    if (closer == ")" && node.children.empty() && accept(")")) return item;  // with a comma, it is a list
    adopt(node, std::move(item));
    if (node.kind == Node::Kind::dict) {
      expect(":");
      adopt(node, expression());
    }
    if (!next_is(closer) && !accept(",")) unexpected(formatted("',' or '{}'", closer));
  }
  return node;
}

Node parse_expression(std::string_view source) {
  size_t position = 0;
  Parser parser(tokenize(source, position));
  Node node = parser.expression();
  parser.expect_end();
  return node;
}

}  // namespace kernelry::jinja
