#include "map/formula_steps.h"

#include "core/json.h"
#include "core/types.h"

namespace kernelry::map {
namespace {

constexpr size_t kMaxSteps = 256;

// Each function's number of arguments.
const Dict& functions() {
  static const Dict kFunctions{{"abs", 1},  {"erf", 1},   {"gelu", 2}, {"gelu_div", 2}, {"gelu_tanh", 1},
                               {"max", 2},  {"min", 2},   {"pow", 2},  {"relu", 1},     {"sigmoid", 1},
                               {"sqrt", 1}, {"swish", 2}, {"tanh", 1}, {"where", 3}};
  return kFunctions;
}

Kind kind_of(DType dtype) {
  if (is_float(dtype)) return Kind::real;
  return dtype == DType::uint64 ? Kind::natural : Kind::integer;
}

// Integers of either sign share most primitives.
std::string name_for(std::string_view op, Kind kind) {
  if (kind == Kind::real) return std::string(op);
  return formatted("{}_{}", op, kind == Kind::natural && (op == "div" || op == "less") ? "uint" : "int");
}

}  // namespace

Term Steps::tensor(size_t index, DType dtype) {
  return {Term::From::input, index, kind_of(dtype), dtype == DType::boolean};
}

Term Steps::counter(std::optional<int64_t> axis) {
  formula_.counters.push_back(axis);
  return {Term::From::input, formula_.inputs++, Kind::integer};
}

Term Steps::constant(const Value& number) {
  const bool real = number.is(Value::Kind::real);
  formula_.constants.push_back(real ? number : Value(number.as_int()));
  return {Term::From::constant, formula_.constants.size() - 1, real ? Kind::real : Kind::integer};
}

Term Steps::step(const std::string& op, const std::vector<Term>& arguments, Kind kind, bool truth) {
  if (formula_.steps.size() == kMaxSteps) fail("a formula has at most {} operations", kMaxSteps);
  formula_.steps.push_back({op, {}});
  arguments_.push_back(arguments);
  return {Term::From::step, formula_.steps.size() - 1, kind, truth};
}

Term Steps::as(Kind kind, Term a) {
  if ((kind == Kind::real) == (a.kind == Kind::real)) return {a.from, a.index, kind, a.truth};
  if (kind != Kind::real) return step("int_of_real", {a}, kind);
  if (a.from == Term::From::constant) return constant(formula_.constants[a.index].as_real());
  return step(a.kind == Kind::natural ? "real_of_uint" : "real_of_int", {a}, kind);
}

Term Steps::where(Term condition, Term yes, Term no) {
  const Kind kind = std::max(yes.kind, no.kind);
  return step(name_for("where", kind), {truth(condition), as(kind, yes), as(kind, no)}, kind, yes.truth && no.truth);
}

Term Steps::compare(std::string_view op, Term a, Term b) {
  const Kind kind = std::max(a.kind, b.kind);
  return step(name_for(op, kind), {as(kind, a), as(kind, b)}, Kind::integer, true);
}

Term Steps::binary(std::string_view op, Term a, Term b) {
  static const Dict kArithmetic{{"+", "add"}, {"-", "sub"}, {"*", "mul"}, {"/", "div"}};
  const Kind kind = std::max(a.kind, b.kind);
  if (const Value& name = lookup(kArithmetic, op); name.is_defined()) {
    return step(name_for(name.as_string(), kind), {as(kind, a), as(kind, b)}, kind);
  }
  if (op == "==") return compare("equal", a, b);
  if (op == "!=") return negation(compare("equal", a, b));
  if (op == "<") return compare("less", a, b);
  if (op == ">") return compare("less", b, a);
  if (op == ">=") return binary("<=", b, a);
  // NaN is not ordered, so for reals this is not the negation of >.
  if (op == "<=")
    return kind == Kind::real ? binary("or", binary("<", a, b), binary("==", a, b)) : negation(binary(">", a, b));
  if (op == "and") return where(a, truth(b), truth(a));
  if (op == "or") return where(a, truth(a), truth(b));
  fail("tensors do not take the operator {}", op);
}

Term Steps::call(const std::string& function, const std::vector<Term>& arguments) {
  const Value& arity = lookup(functions(), function);
  if (!arity.is_defined()) fail("formulas have no function '{}', only {}", function, join(keys_of(functions())));
  if (arity != arguments.size()) fail("{} takes {} argument(s)", function, arity.as_int());
  if (function == "where") return where(arguments[0], arguments[1], arguments[2]);
  const Term a = arguments.front();
  const Term b = arguments.back();
  if (const Kind kind = std::max(a.kind, b.kind); kind != Kind::real) {
    if (function == "min") return where(binary("<", a, b), a, b);
    if (function == "max") return where(binary("<", a, b), b, a);
    if (function == "relu") return call("max", {a, constant(0)});
    if (function == "abs") return where(binary("<", a, constant(0)), binary("-", constant(0), a), a);
    if (function == "pow") return step("pow_int", {a, b}, kind);
  }
  std::vector<Term> reals;
  for (const Term& argument : arguments) reals.push_back(as(Kind::real, argument));
  return step(function, reals, Kind::real);
}

Formula Steps::finish(Term result, DType output) {
  result = output == DType::boolean ? truth(result) : as(kind_of(output), result);
  if (result.from != Term::From::step || result.index + 1 != formula_.steps.size()) {
    step(name_for("identity", result.kind), {result}, result.kind);
  }
  const std::array<size_t, 3> first{0, formula_.inputs, formula_.inputs + formula_.constants.size()};
  for (size_t i = 0; i < arguments_.size(); ++i) {
    for (const Term& term : arguments_[i]) {
      formula_.steps[i].arguments.push_back(first.at(static_cast<size_t>(term.from)) + term.index);
    }
  }
  return formula_;
}

}  // namespace kernelry::map
