// Evaluates expressions.
#pragma once

#include "jinja/parser.h"
#include "jinja/scope.h"

namespace kernelry::jinja {

Value evaluate(const Node& node, const Scope& scope);

// Remembers the recent ones.
std::shared_ptr<const Node> parsed(std::string_view source);

// Parses and evaluates; an error quotes the expression.
Value evaluate_text(std::string_view source, const Scope& scope);

// Evaluates what stands in an expression's place in JSON: every string in it is code, at any depth.
Value evaluate_json(const Value& code, const Scope& scope);

}  // namespace kernelry::jinja
