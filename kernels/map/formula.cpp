#include "map/formula.h"

#include <numbers>

#include "core/text.h"
#include "jinja/evaluate.h"
#include "map/formula_steps.h"

namespace kernelry::map {
namespace {

using jinja::Node;

bool is_name(const Node& node, std::string_view name) { return node.kind == Node::Kind::name && node.text == name; }

class Compiler {
 public:
  Compiler(const List& inputs, const jinja::Scope& scope) : inputs_(&inputs), scope_(&scope), steps_(inputs.size()) {}

  Formula compile(const Node& root, DType output) { return steps_.finish(emit(root), output); }

 private:
  Value evaluate(const Node& node) const { return jinja::evaluate(node, *scope_); }
  Term tensor(size_t index) const { return Steps::tensor(index, dtype_named((*inputs_)[index]["dtype"].as_string())); }

  std::optional<size_t> input_named(const Node& node) const {
    for (size_t i = 0; node.kind == Node::Kind::name && i < inputs_->size(); ++i) {
      if ((*inputs_)[i]["key"] == node.text || (*inputs_)[i]["role"] == node.text) return i;
    }
    return std::nullopt;
  }

  bool varies(const Node& node) const {
    if (input_named(node) || is_name(node, "inputs")) return true;
    // A function's name is no input, even if an input has the same.
    const bool call = node.kind == Node::Kind::call;
    return (call && (is_name(node.children[0], "index") || is_name(node.children[0], "uniform"))) ||
           std::any_of(node.children.begin() + (call ? 1 : 0), node.children.end(),
                       [&](const Node& child) { return varies(child); });
  }

  // The branch that a constant condition takes, or else the node itself.
  const Node* taken(const Node* node) const {
    while (node->kind == Node::Kind::conditional && !varies(node->children[0])) {
      node = &node->children[evaluate(node->children[0]).truthy() ? 1 : 2];
    }
    return node;
  }

  bool is_none(const Node& node) const {
    return !varies(*taken(&node)) && evaluate(*taken(&node)).is(Value::Kind::null);
  }

  Term emit_call(const Node& node) {
    const std::string& name = node.children[0].text;
    const std::span<const Node> given = std::span(node.children).subspan(1);
    if (name == "index")
      return steps_.counter(given.empty() ? std::nullopt : std::optional(evaluate(given[0]).as_int()));
    if (name == "uniform") {
      if (given.size() != 1) fail("uniform takes a seed, which may be none");
      return steps_.call(name, {steps_.counter(std::nullopt), steps_.key(evaluate(given[0]), streams_++)});
    }
    if (given.size() == 1 && is_name(given[0], "inputs") && !inputs_->empty()) {
      Term folded = tensor(0);
      for (size_t i = 1; i < inputs_->size(); ++i) folded = steps_.call(name, {folded, tensor(i)});
      return folded;
    }
    std::vector<Term> arguments;
    // min and max pass over a bound that is none.
    if ((name == "min" || name == "max") && given.size() == 2 && is_none(given[1])) return emit(given[0]);
    for (const Node& argument : given) arguments.push_back(emit(argument));
    // gelu(x, f) takes the erf of x·f, so that a fused graph keeps its own rounding of √½.
    if (name == "gelu" && given.size() == 1) arguments.push_back(steps_.constant(std::numbers::sqrt2 / 2));
    return steps_.call(name, arguments);
  }

  // A short list of constants, indexed by a tensor.
  Term emit_lookup(const Value& list, Term index) {
    Term found = steps_.constant(0);
    for (size_t i = 0; i < list.as_list().size(); ++i) {
      const Term here = steps_.binary("==", index, steps_.constant(i));
      found = steps_.call("where", {here, steps_.constant(list.as_list()[i]), found});
    }
    return found;
  }

  Term emit(const Node& written) {
    const Node& node = *taken(&written);
    if (const auto input = input_named(node)) return tensor(*input);
    if (!varies(node)) return steps_.constant(evaluate(node));
    const std::vector<Node>& parts = node.children;
    if (node.kind == Node::Kind::call) return emit_call(node);
    if (node.kind == Node::Kind::index && !varies(parts[0])) return emit_lookup(evaluate(parts[0]), emit(parts[1]));
    if (node.kind != Node::Kind::unary && node.kind != Node::Kind::binary) {
      fail("tensors take only arithmetic, comparisons, logic and the formula functions");
    }
    const Term first = emit(parts[0]);
    if (node.kind == Node::Kind::binary) return steps_.binary(node.text, first, emit(parts[1]));
    return node.text == "not" ? steps_.negation(first) : steps_.binary("*", first, steps_.constant(-1));
  }

  const List* inputs_;
  const jinja::Scope* scope_;
  Steps steps_;
  int64_t streams_ = 0;
};

}  // namespace

Value Formula::to_value() const {
  List listed;
  List groups;
  for (const Step& step : steps) {
    const Value group = std::string(group_of(step.op));
    if (group.truthy() && std::ranges::count(groups, group) == 0) groups.push_back(group);
    listed.emplace_back(Dict{{"op", step.op}, {"arguments", List(step.arguments.begin(), step.arguments.end())}});
  }
  // Shaders read which constants are real, and not their values.
  List real;
  for (const Value& constant : constants) real.emplace_back(constant.is(Value::Kind::real));
  return Dict{{"code", Dict{{"inputs", inputs}, {"real", real}, {"steps", listed}, {"groups", groups}}},
              {"constants", constants}};
}

Formula Formula::from_value(const Value& value) {
  Formula formula{static_cast<size_t>(value["code"]["inputs"].as_int()), value["constants"].as_list(), {}};
  for (const Value& step : value["code"]["steps"].as_list()) {
    const Shape arguments = step["arguments"].as_shape();
    formula.steps.push_back({step["op"].as_string(), {arguments.begin(), arguments.end()}});
  }
  return formula;
}

Formula compile_formula(std::string_view text, const List& inputs, DType output, const jinja::Scope& scope) {
  return in_context([&] { return formatted("in the formula `{}`", text.substr(0, 200)); },
                    [&] { return Compiler(inputs, scope).compile(*jinja::parsed(text), output); });
}

std::optional<Formula> compile_activation(const std::string& text) {
  if (text.empty()) return std::nullopt;
  Formula formula = compile_formula(text, {Dict{{"key", "x"}, {"dtype", "float32"}}}, DType::float32, jinja::Scope());
  if (!formula.counters.empty()) fail("an activation cannot use index() or uniform()");
  return formula;
}

}  // namespace kernelry::map
