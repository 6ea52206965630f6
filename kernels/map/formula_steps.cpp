#include "map/formula_steps.h"

#include <bit>
#include <limits>

#include "core/json.h"
#include "core/types.h"
#include "map/generator.h"

namespace kernelry::map {
namespace {

constexpr size_t kMaxSteps = 256;

struct Signature {
  std::string_view name;
  size_t arity;
  std::string_view group = {};  // the template that has its WGSL, if every shader does not
};

// clang-format off
constexpr auto kSignatures = std::to_array<Signature>({
    {"abs", 1}, {"erf", 1}, {"gelu", 2}, {"gelu_div", 2}, {"gelu_tanh", 1}, {"is_inf", 1}, {"max", 2},
    {"min", 2}, {"relu", 1}, {"sigmoid", 1}, {"sqrt", 1}, {"sum", 2}, {"swish", 2}, {"tanh", 1},
    {"where", 3},
    {"acosh", 1, "exponential"}, {"asinh", 1, "exponential"}, {"atanh", 1, "exponential"}, {"cosh", 1, "exponential"},
    {"elu", 3, "exponential"}, {"exp", 1, "exponential"}, {"expm1", 1, "exponential"}, {"log", 1, "exponential"},
    {"log1p", 1, "exponential"}, {"mish", 1, "exponential"}, {"sinh", 1, "exponential"}, {"softplus", 1, "exponential"},
    {"pow", 2, "power"}, {"uniform", 2, "random"},
    {"acos", 1, "circular"}, {"asin", 1, "circular"}, {"atan", 1, "circular"}, {"tan", 1, "circular"},
    {"cos", 1, "circular"}, {"sin", 1, "circular"},
    {"ceil", 1, "piecewise"}, {"floor", 1, "piecewise"}, {"hard_sigmoid", 3, "piecewise"},
    {"hard_swish", 1, "piecewise"}, {"leaky_relu", 2, "piecewise"}, {"round", 1, "piecewise"},
    {"shrink", 3, "piecewise"}, {"sign", 1, "piecewise"}, {"softsign", 1, "piecewise"}, {"threshold", 2, "piecewise"},
    {"bit_and", 2}, {"bit_or", 2}, {"bit_xor", 2},
    {"fmod", 2, "bits"}, {"mod", 2, "bits"}, {"shift_left", 2, "bits"}, {"shift_right", 2, "bits"}});
// clang-format on

const Signature& signature_of(std::string_view function) {
  const auto found = std::ranges::find(kSignatures, function, &Signature::name);
  if (found != kSignatures.end()) return *found;
  std::vector<std::string> names;
  for (const Signature& signature : kSignatures) names.emplace_back(signature.name);
  std::ranges::sort(names);
  fail("formulas have no function '{}', only {}", function, join(names));
}

bool is_among(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

bool takes_only_integers(std::string_view function) {
  return function.starts_with("bit_") || function.starts_with("shift_");
}

Kind kind_of(DType dtype) {
  if (is_float(dtype)) return Kind::real;
  return dtype == DType::uint64 ? Kind::natural : Kind::integer;
}

// Integers of either sign share most primitives.
std::string name_for(std::string_view op, Kind kind) {
  if (kind == Kind::real) return std::string(op);
  if (kind == Kind::natural && op == "fmod") return "mod_uint";
  const bool differs = is_among(op, {"div", "less", "mod", "shift_right"});
  return formatted("{}_{}", op, kind == Kind::natural && differs ? "uint" : "int");
}

}  // namespace

std::string_view stem_of(std::string_view op) {
  return op.ends_with("_int") || op.ends_with("_uint") ? op.substr(0, op.rfind('_')) : op;
}

std::string_view group_of(std::string_view op) {
  const auto found = std::ranges::find(kSignatures, stem_of(op), &Signature::name);
  return found == kSignatures.end() ? "" : found->group;
}

Term Steps::tensor(size_t index, DType dtype) {
  return {Term::From::input, index, kind_of(dtype), dtype == DType::boolean};
}

Term Steps::counter(std::optional<int64_t> axis) {
  formula_.counters.push_back(axis);
  return {Term::From::input, formula_.inputs++, Kind::integer};
}

Term Steps::key(const Value& seed, int64_t stream) {
  const bool fresh = seed.is(Value::Kind::null);
  // Hashed, so that neighbouring seeds are far apart in the generator's cycle.
  const uint64_t bits = fresh ? 0 : std::bit_cast<uint64_t>(seed.as_real());
  const Term fixed = constant(static_cast<int64_t>(random_bits(stream, random_bits(0, bits))));
  return fresh ? binary("+", step("entropy_int", {fixed}, Kind::integer), fixed) : fixed;
}

Term Steps::constant(const Value& number) {
  const bool real = number.is(Value::Kind::real);
  formula_.constants.push_back(real ? number : Value(number.as_int()));
  return {Term::From::constant, formula_.constants.size() - 1, real ? Kind::real : Kind::integer};
}

Term Steps::step(const std::string& op, const std::vector<Term>& arguments, Kind kind, bool truth) {
  // Folding the inputs takes up to two steps for each, however many they are.
  if (formula_.steps.size() >= kMaxSteps + 2 * tensors_) fail("a formula has at most {} operations", kMaxSteps);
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
  if (op == "<=") return kind == Kind::real ? compare("less_equal", a, b) : negation(binary(">", a, b));
  if (op == "and" || op == "or") return step(formatted("bit_{}_int", op), {truth(a), truth(b)}, Kind::integer, true);
  fail("tensors do not take the operator {}", op);
}

std::optional<Term> Steps::call_on_integers(const std::string& function, Term a, Term b) {
  const Kind kind = std::max(a.kind, b.kind);
  if (function == "min") return where(binary("<", a, b), a, b);
  if (function == "max") return where(binary("<", a, b), b, a);
  if (function == "relu") return call("max", {a, constant(0)});
  if (function == "abs") return kind == Kind::natural ? a : step("abs_int", {a}, kind);
  if (function == "sign") return binary("-", binary(">", a, constant(0)), binary("<", a, constant(0)));
  if (function == "leaky_relu") return where(binary("<", a, constant(0)), binary("*", a, b), a);
  if (is_among(function, {"floor", "ceil", "round"})) return a;
  if (!takes_only_integers(function) && !is_among(function, {"pow", "mod", "fmod"})) return std::nullopt;
  return step(name_for(function, kind), {a, b}, kind, function.starts_with("bit_") && a.truth && b.truth);
}

Term Steps::call(const std::string& function, const std::vector<Term>& arguments) {
  const size_t arity = signature_of(function).arity;
  if (arity != arguments.size()) fail("{} takes {} argument(s)", function, arity);
  const Term a = arguments.front();
  const Term b = arguments.back();
  if (function == "where") return where(a, arguments[1], b);
  if (function == "uniform") return step(function, {as(Kind::integer, a), as(Kind::integer, b)}, Kind::real);
  if (function == "sum") return binary("+", a, b);
  if (function == "is_inf") return binary("==", call("abs", {a}), constant(std::numeric_limits<double>::infinity()));
  if (a.kind != Kind::real && b.kind != Kind::real) {
    if (const std::optional<Term> whole = call_on_integers(function, a, b)) return *whole;
  }
  if (takes_only_integers(function)) fail("{} takes only integers", function);
  std::vector<Term> reals;
  for (const Term& argument : arguments) reals.push_back(as(Kind::real, argument));
  // min(max(x, low), high) is one step.
  if (function == "min" && a.from == Term::From::step && a.index + 1 == formula_.steps.size() &&
      formula_.steps.back().op == "max") {
    formula_.steps.back().op = "clamp";
    arguments_.back().push_back(reals[1]);
    return a;
  }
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
