// recurrentProblem(shapes, attrs, gates): the problem, with its "activations", "sequenceShape", "stateShape" and
// "fault". recurrentSteps(problem, shapes, attrs, present, dtype): the composition of one Gemm for all steps and a
// Recurrence.
#include "recurrent/problem.h"

#include <cctype>

#include "common/steps.h"
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/text.h"
#include "package/functions.h"

namespace kernelry::recurrent {
namespace {

struct KnownFunction {
  std::string_view name;
  int parameters = 0;
  double alpha = 0;  // the defaults of the operator of that name
  double beta = 0;
};

// In the order of Function.
constexpr auto kFunctions = std::to_array<KnownFunction>({{"Sigmoid"},
                                                          {"Tanh"},
                                                          {"Relu"},
                                                          {"Affine", 2, 1, 0},
                                                          {"LeakyRelu", 1, 0.01},
                                                          {"ThresholdedRelu", 1, 1},
                                                          {"ScaledTanh", 2, 1, 1},
                                                          {"HardSigmoid", 2, 0.2, 0.5},
                                                          {"Elu", 1, 1},
                                                          {"Softsign"},
                                                          {"Softplus"}});

size_t function_named(std::string_view name) {
  const auto alike = [](unsigned char a, unsigned char b) { return std::tolower(a) == std::tolower(b); };
  std::vector<std::string> names;
  for (const KnownFunction& known : kFunctions) {
    if (std::ranges::equal(known.name, name, alike)) return names.size();
    names.emplace_back(known.name);
  }
  refuse("activations has '{}', but each must be one of {}", name, join(names));
}

// A list for each direction. Only the functions that have parameters consume activation_alpha and activation_beta.
List read_activations(const Problem& p, const Value& attrs) {
  const int64_t each = std::max<int64_t>(p.gates - 1, 1);
  const List& names = attrs["activations"].as_list();
  // RNN's default names two, even for one direction.
  if (!names.empty() && std::ssize(names) != each * p.directions && (p.gates != kRnn || names.size() != 2))
    refuse("activations has {} names, but must have {} for each direction", names.size(), each);
  size_t alphas = 0;
  size_t betas = 0;
  const auto next = [&](std::string_view attribute, size_t& used, double fallback) {
    const List& given = attrs[attribute].as_list();
    return used < given.size() ? given[used++].as_real() : fallback;
  };
  List directions;
  for (int64_t direction = 0; direction < p.directions; ++direction) {
    List own;
    for (int64_t i = 0; i < each; ++i) {
      const std::string usual = i == 0 && p.gates != kRnn ? "Sigmoid" : "Tanh";
      const size_t function = function_named(names.empty() ? usual : names[direction * each + i].as_string());
      const KnownFunction& known = kFunctions.at(function);
      own.emplace_back(Dict{{"name", known.name},
                            {"alpha", known.parameters > 0 ? next("activation_alpha", alphas, known.alpha) : 0},
                            {"beta", known.parameters > 1 ? next("activation_beta", betas, known.beta) : 0}});
    }
    directions.emplace_back(own);
  }
  return directions;
}

void check_shapes(const Problem& p, const Value& shapes, const Shape& state) {
  const auto expect = [&](std::string_view port, const Shape& wanted) {
    if (!shapes[port].is_defined() || shapes[port].as_shape() == wanted) return;
    refuse("{} is {}, but must be {}: there are {} direction(s), {} hidden units and a batch of {}", port,
           to_string(shapes[port].as_shape()), to_string(wanted), p.directions, p.hidden, p.batch);
  };
  const Shape x = shapes["X"].as_shape();
  const int64_t sums = checked_multiply(p.gates, p.hidden);
  expect("R", {p.directions, sums, p.hidden});
  expect("W", {p.directions, sums, x[2]});
  if (!shapes["W"].is_defined()) expect("X", {x[0], x[1], p.directions * sums});
  expect("B", {p.directions, 2 * sums});
  expect("sequence_lens", {p.batch});
  expect("initial_h", state);
  expect("initial_c", state);
  expect("P", {p.directions, 3 * p.hidden});
}

Value recurrent_problem(const jinja::Arguments& a) {
  const Value& attrs = a[1];
  const Shape x = a[0]["X"].as_shape();
  const bool batch_first = attrs["layout"].truthy();
  Problem p{.gates = a[2].as_int(),
            .steps = x[batch_first ? 1 : 0],
            .batch = x[batch_first ? 0 : 1],
            .directions = attrs["direction"] == "bidirectional" ? 2 : 1,
            .hidden = attrs["hidden_size"].truthy() ? attrs["hidden_size"].as_int() : a[0]["R"].as_shape()[2],
            .backward = attrs["direction"] == "reverse" ? 0 : 1,
            .coupled = attrs["input_forget"].truthy()};
  if (p.gates == kGru && !attrs["linear_before_reset"].truthy()) p.phases = 2;
  if (attrs["clip"] != Value(nullptr)) {
    p.clip = std::min(attrs["clip"].as_real(), 3e38);
    if (!(p.clip > 0)) refuse("clip is {}, but must be positive", p.clip);
  }
  const Shape state = batch_first ? Shape{p.batch, p.directions, p.hidden} : Shape{p.directions, p.batch, p.hidden};
  check_shapes(p, a[0], state);
  const Shape y =
      batch_first ? Shape{p.batch, p.steps, p.directions, p.hidden} : Shape{p.steps, p.directions, p.batch, p.hidden};
  const int64_t width = p.directions * p.hidden;
  p.x_step = checked_multiply(p.gates * width, batch_first ? 1 : p.batch);
  p.x_row = checked_multiply(p.gates * width, batch_first ? p.steps : 1);
  p.y_step = p.x_step / p.gates;
  p.y_row = batch_first ? p.steps * width : p.hidden;
  p.y_direction = p.state_direction = batch_first ? p.hidden : p.batch * p.hidden;
  p.state_row = batch_first ? width : p.hidden;
  return merged(to_fields(p),
                Dict{{"activations", read_activations(p, attrs)},
                     {"sequenceShape", y},
                     {"stateShape", state},
                     {"fault", formatted("sequence_lens holds {{}}, but a length must be from 0 to {}", p.steps)}});
}

Value recurrent_steps(const jinja::Arguments& a) {
  const auto p = from_fields<Problem>(a[0]);
  const Shape x = a[1]["X"].as_shape();
  const int64_t sums = p.directions * p.gates * p.hidden;
  Steps steps;
  const auto those_present = [&](List names) {
    for (Value& name : names) name = a[3][name.as_string()].truthy() ? name : "";
    return names;
  };
  // The sums must not be rounded to 16 bits on their way.
  for (const char* name : {"X", "W"}) {
    if (a[4] == "float16" || a[4] == "bfloat16") steps.cast(name, DType::float32);
  }
  steps.reshape("X", {checked_multiply(x[0], x[1]), x[2]});
  steps.reshape("W", {sums, x[2]});
  steps.add("ai.onnx.Gemm", {"X", "W"}, {"X"}, Dict{{"transB", 1}});
  steps.reshape("X", {x[0], x[1], sums});
  Dict attrs = a[2].as_dict();
  std::erase_if(attrs, [](const auto& attribute) { return attribute.first == "output_sequence"; });
  attrs.emplace_back("gates", p.gates);
  steps.add("kernelry.Recurrence", those_present({"X", "R", "B", "sequence_lens", "initial_h", "initial_c", "P"}),
            those_present({"Y", "Y_h", "Y_c"}), attrs);
  return steps.list;
}

const ManifestFunction kRecurrentProblem("recurrentProblem", recurrent_problem);
const ManifestFunction kRecurrentSteps("recurrentSteps", recurrent_steps);

}  // namespace

Activations activations_of(const Value& problem) {
  Activations all;
  const List& directions = problem["activations"].as_list();
  for (size_t direction = 0; direction < directions.size(); ++direction) {
    size_t i = 0;
    for (const Value& one : directions[direction].as_list()) {
      all.at(direction).at(i++) = {static_cast<Function>(function_named(one["name"].as_string())),
                                   one["alpha"].as_real(), one["beta"].as_real()};
    }
  }
  return all;
}

}  // namespace kernelry::recurrent
