// The syntax tree of an expression, and its parser.
#pragma once

#include <initializer_list>

#include "jinja/lexer.h"

namespace kernelry::jinja {

struct Node {
  enum class Kind : uint8_t {
    literal,      // value
    name,         // text
    list,         // items
    dict,         // key, value, key, value...
    unary,        // text is "-" or "not"
    binary,       // text is the operator
    conditional,  // condition, then, else
    index,        // object, key; also `object.key`
    slice,        // object, start, stop, step
    call,         // callee, arguments
    filter,       // text names it; subject, arguments
    test,         // likewise
  };
  Kind kind = Kind::literal;
  std::string text = {};
  Value value = {};
  std::vector<Node> children = {};
  std::vector<std::string> keywords = {};  // the names of the last children, for calls and filters
  int height = 1;
};

// Recursive descent with Jinja's precedence. Templates use it for their tags too.
class Parser {
 public:
  explicit Parser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  Node expression();
  // Stops before an `if`, which in a `for` tag is the loop's filter.
  Node disjunction();

  // Consumes the next token if it is this word or symbol.
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string expect_name();
  void expect_end() const;

 private:
  const Token& peek(size_t ahead = 0) const;
  bool next_is(std::string_view text, size_t ahead = 0) const;
  [[noreturn]] void unexpected(std::string_view wanted) const;
  Node nested(Node (Parser::*rule)());
  Node chain(std::initializer_list<std::string_view> operators, Node (Parser::*operand)());

  Node conditional();
  Node conjunction();
  Node negation();
  Node comparison();
  Node sum();
  Node concatenation();
  Node product();
  Node power();
  Node filtered();
  Node signed_operand();
  Node postfix();
  Node subscript(Node object);
  Node primary();
  Node with_arguments(Node::Kind kind, std::string text, Node first, bool parenthesized);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  int depth_ = 0;
};

Node parse_expression(std::string_view source);

}  // namespace kernelry::jinja
