#include "jinja/evaluate.h"

#include <cmath>

#include "core/lru_cache.h"
#include "core/text.h"
#include "jinja/budget.h"
#include "jinja/builtins.h"
#include "jinja/operators.h"

namespace kernelry::jinja {
namespace {

// How a name or a chain of members was written, for messages.
std::string spelling(const Node& node) {
  if (node.kind == Node::Kind::name) return node.text;
  if (node.kind != Node::Kind::index || !node.children[1].value.is(Value::Kind::string)) return "the element";
  return formatted("{}.{}", spelling(node.children[0]), node.children[1].value.as_string());
}

// Like evaluate(), but what is unknown comes back undefined, for `is defined` and `default`.
Value probe(const Node& node, const Scope& scope) {
  if (node.kind == Node::Kind::name) return scope.find(node.text);
  if (node.kind != Node::Kind::index) return evaluate(node, scope);
  return element(probe(node.children[0], scope), evaluate(node.children[1], scope));
}

Arguments arguments_of(const Node& node, const Scope& scope, List leading) {
  Arguments arguments{std::move(leading), {}, &scope};
  const size_t first_named = node.children.size() - node.keywords.size();
  for (size_t i = 1; i < node.children.size(); ++i) {
    Value value = evaluate(node.children[i], scope);
    if (i < first_named) {
      arguments.positional.push_back(std::move(value));
    } else {
      arguments.named.emplace_back(node.keywords[i - first_named], std::move(value));
    }
  }
  return arguments;
}

Value call(const Node& node, const Scope& scope) {
  const Node& callee = node.children[0];
  const Value target = callee.kind == Node::Kind::name ? scope.find_function(callee.text) : probe(callee, scope);
  if (const auto* function = dynamic_cast<const Callable*>(target.object())) {
    return in_context([&] { return spelling(callee); },
                      [&] { return function->function(arguments_of(node, scope, {})); });
  }
  if (callee.kind != Node::Kind::index) fail("'{}' is not a function", spelling(callee));
  const Value method = evaluate(callee.children[1], scope);
  return call_method(method.as_string(), arguments_of(node, scope, {evaluate(callee.children[0], scope)}));
}

Value binary(const Node& node, const Scope& scope) {
  const Value left = evaluate(node.children[0], scope);
  if (node.text == "and") return left.truthy() ? evaluate(node.children[1], scope) : left;
  if (node.text == "or") return left.truthy() ? left : evaluate(node.children[1], scope);
  return apply_operator(node.text, left, evaluate(node.children[1], scope));
}

Value collection(const Node& node, const Scope& scope) {
  List items;
  for (const Node& child : node.children) items.push_back(evaluate(child, scope));
  if (node.kind == Node::Kind::list) return items;
  Dict members;
  for (size_t i = 0; i < items.size(); i += 2) assign(members, items[i].as_string(), items[i + 1]);
  return members;
}

Value computed(const Node& node, const Scope& scope) {
  const auto child = [&](size_t i) { return evaluate(node.children[i], scope); };
  switch (node.kind) {
    case Node::Kind::literal: return node.value;
    case Node::Kind::list:
    case Node::Kind::dict: return collection(node, scope);
    case Node::Kind::unary: return node.text == "not" ? Value(!child(0).truthy()) : apply_operator("*", -1, child(0));
    case Node::Kind::binary: return binary(node, scope);
    case Node::Kind::conditional: return child(child(0).truthy() ? 1 : 2);
    case Node::Kind::slice: return slice(child(0), child(1), child(2), child(3));
    case Node::Kind::call: return call(node, scope);
    case Node::Kind::filter:
    case Node::Kind::test: {
      const bool asks = node.text == "default" || node.text == "defined" || node.text == "undefined";
      const Arguments arguments = arguments_of(node, scope, {asks ? probe(node.children[0], scope) : child(0)});
      return node.kind == Node::Kind::test ? Value(apply_test(node.text, arguments))
                                           : apply_filter(node.text, arguments);
    }
    default: {
      Value value = probe(node, scope);
      if (!value.is_defined() && !scope.lenient()) fail("{} is not defined", spelling(node));
      return value;
    }
  }
}

}  // namespace

Value evaluate(const Node& node, const Scope& scope) {
  Value value = computed(node, scope);
  spend_on(value);
  if (!scope.one_kind_of_number() || !value.is(Value::Kind::real)) return value;
  const double real = value.as_real();
  return real == std::trunc(real) && std::fabs(real) < 0x1p53 ? Value(value.as_int()) : value;
}

std::shared_ptr<const Node> parsed(std::string_view source) {
  thread_local LruCache<std::shared_ptr<const Node>> cache(1024);
  if (const auto* found = cache.find(source)) return *found;
  return cache.insert(source, std::make_shared<const Node>(parse_expression(source)));
}

Value evaluate_text(std::string_view source, const Scope& scope) {
  return in_context([&] { return formatted("in `{}`", source.substr(0, 200)); },
                    [&] { return evaluate(*parsed(source), scope); });
}

Value evaluate_json(const Value& code, const Scope& scope) {
  if (code.is(Value::Kind::string)) return evaluate_text(code.as_string(), scope);
  if (code.is(Value::Kind::list)) {
    List items;
    for (const Value& item : code.as_list()) items.push_back(evaluate_json(item, scope));
    return items;
  }
  if (!code.is(Value::Kind::dict)) return code;
  Dict members;
  for (const auto& [key, member] : code.as_dict()) members.emplace_back(key, evaluate_json(member, scope));
  return members;
}

}  // namespace kernelry::jinja
