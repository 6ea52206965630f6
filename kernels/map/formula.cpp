#include "map/formula.h"

#include <optional>

#include "core/json.h"
#include "core/text.h"
#include "jinja/evaluate.h"

namespace kernelry::map {
namespace {

using jinja::Node;

constexpr size_t kMaxSteps = 256;

// Each function's number of arguments.
const Dict& functions() {
  static const Dict kFunctions{{"erf", 1},     {"gelu", 1},  {"gelu_tanh", 1}, {"relu", 1},
                               {"sigmoid", 1}, {"swish", 2}, {"tanh", 1}};
  return kFunctions;
}

class Compiler {
 public:
  Compiler(const List& inputs, const jinja::Scope& scope) : inputs_(&inputs), scope_(&scope) {
    formula_.inputs = inputs.size();
  }

  Formula compile(const Node& root) {
    const size_t result = emit(root);
    if (result < kFirstStep) add_step("identity", {result});
    for (Step& step : formula_.steps) {
      for (size_t& argument : step.arguments) {
        if (argument >= kFirstStep) argument += formula_.inputs + formula_.constants.size() - kFirstStep;
      }
    }
    return formula_;
  }

 private:
  // Steps are numbered from here until the number of constants is known.
  static constexpr size_t kFirstStep = size_t{1} << 30;

  std::optional<size_t> input_named(const Node& node) const {
    for (size_t i = 0; node.kind == Node::Kind::name && i < inputs_->size(); ++i) {
      if ((*inputs_)[i]["key"] == node.text || (*inputs_)[i]["role"] == node.text) return i;
    }
    return std::nullopt;
  }

  bool varies(const Node& node) const {
    return input_named(node) || std::ranges::any_of(node.children, [&](const Node& child) { return varies(child); });
  }

  size_t add_step(const std::string& op, std::vector<size_t> arguments) {
    if (formula_.steps.size() == kMaxSteps) fail("a formula has at most {} operations", kMaxSteps);
    formula_.steps.push_back({op, std::move(arguments)});
    return kFirstStep + formula_.steps.size() - 1;
  }

  size_t add_constant(double value) {
    formula_.constants.push_back(value);
    return formula_.inputs + formula_.constants.size() - 1;
  }

  size_t emit_call(const Node& node) {
    const std::string& name = node.children[0].text;
    const Value& arity = lookup(functions(), name);
    if (!arity.is_defined()) fail("formulas have no function '{}', only {}", name, join(keys_of(functions())));
    if (arity != node.children.size() - 1) fail("{} takes {} argument(s)", name, arity.as_int());
    std::vector<size_t> arguments;
    for (size_t i = 1; i < node.children.size(); ++i) arguments.push_back(emit(node.children[i]));
    return add_step(name, std::move(arguments));
  }

  size_t emit(const Node& node) {
    static const Dict kOperators{{"+", "add"}, {"-", "sub"}, {"*", "mul"}, {"/", "div"}};
    if (const auto input = input_named(node)) return *input;
    if (!varies(node)) return add_constant(jinja::evaluate(node, *scope_).as_real());
    const std::vector<Node>& parts = node.children;
    if (node.kind == Node::Kind::call) return emit_call(node);
    if (node.kind == Node::Kind::conditional && !varies(parts[0])) {
      return emit(parts[jinja::evaluate(parts[0], *scope_).truthy() ? 1 : 2]);
    }
    if (node.kind == Node::Kind::unary && node.text == "-") return add_step("mul", {emit(parts[0]), add_constant(-1)});
    const Value& op = lookup(kOperators, node.text);
    if (node.kind != Node::Kind::binary || !op.is_defined())
      fail("tensors take only + - * / and the formula functions");
    return add_step(op.as_string(), {emit(parts[0]), emit(parts[1])});
  }

  const List* inputs_;
  const jinja::Scope* scope_;
  Formula formula_;
};

}  // namespace

Value Formula::to_value() const {
  List listed;
  for (const Step& step : steps) {
    listed.emplace_back(Dict{{"op", step.op}, {"arguments", List(step.arguments.begin(), step.arguments.end())}});
  }
  return Dict{{"inputs", inputs}, {"constants", List(constants.begin(), constants.end())}, {"steps", listed}};
}

Formula Formula::from_value(const Value& value) {
  Formula formula;
  formula.inputs = value["inputs"].as_int();
  for (const Value& constant : value["constants"].as_list()) formula.constants.push_back(constant.as_real());
  for (const Value& step : value["steps"].as_list()) {
    const Shape arguments = step["arguments"].as_shape();
    formula.steps.push_back({step["op"].as_string(), {arguments.begin(), arguments.end()}});
  }
  return formula;
}

Formula compile_formula(std::string_view text, const List& inputs, const jinja::Scope& scope) {
  return in_context(formatted("in the formula `{}`", text.substr(0, 200)),
                    [&] { return Compiler(inputs, scope).compile(jinja::parse_expression(text)); });
}

}  // namespace kernelry::map
