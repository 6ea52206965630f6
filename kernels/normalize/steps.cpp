// normalizeSteps(problem): the problem as a composition. A reduction finds the statistics, and a formula applies them.
#include "common/steps.h"
#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "normalize/problem.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::normalize {
namespace {

// The attributes of kernelry.Statistics that give a kind's factor.
Dict statistics_for(Kind kind) {
  const auto attrs = [](const char* fold, int64_t power, const List& finish) {
    return Dict{{"fold", fold}, {"power", power}, {"finish", finish}};
  };
  switch (kind) {
    case Kind::softmax: return attrs("exponentials", 0, {"add_one", "invert"});
    case Kind::log_softmax: return attrs("exponentials", 0, {"log1p"});
    case Kind::layer: return attrs("moments", 0, {"mean", "add_epsilon", "root", "invert"});
    case Kind::deviation: return attrs("moments", 0, {"mean", "root", "add_epsilon", "invert"});
    case Kind::rms: return attrs("sum", 2, {"mean", "add_epsilon", "root", "invert"});
    default: return attrs("sum", kind == Kind::l1 ? 1 : 2, {"root", "invert_nonzero"});
  }
}

// A call of kernelry.Formula in the making.
struct Expression {
  explicit Expression(const Value& first) : inputs{first} {}

  // `pattern` has {0} for the text so far and {1} for the input. An absent input changes nothing.
  Expression& with(const Value& input, std::string pattern) {
    if (input == "") return *this;
    pattern.replace(pattern.find("{1}"), 3, 1, static_cast<char>('a' + inputs.size()));
    text = pattern.replace(pattern.find("{0}"), 3, text);
    inputs.push_back(input);
    return *this;
  }

  List inputs;
  std::string text = "a";
};

// The steps keep what is normalized under the name "s".
class Composer : Steps {
 public:
  Composer(const Value& problem, const jinja::Scope& scope)
      : value_(problem),
        p_(Problem::from_value(problem)),
        x_(input_at(scope, 0)),
        outputs_(scope.find("outputs").as_list()),
        wide_(x_["dtype"] == "float64" ? "float64" : "float32") {}

  List compose() && {
    reshape(x_["role"], "s", value_["shape"]);
    if (p_.skip.present() || p_.bias.present())
      compute(Expression("s").with(operand("skip"), "{0} + {1}").with(operand("bias"), "{0} + {1}"), "s", wide_);
    if (p_.sum >= 0) give(p_.sum, "s");
    p_.kind == Kind::hardmax ? mark_largest() : standardize();
    reshape("s", outputs_.at(0)["role"], outputs_[0]["shape"]);
    return std::move(list);
  }

 private:
  void compute(const Expression& expression, const Value& output, const Value& dtype) {
    add("kernelry.Formula", expression.inputs, {output}, {{"formula", expression.text}, {"to", dtype}});
  }

  // Empty if it is absent.
  Value operand(std::string_view name) {
    const Value& input = value_[name];
    if (!input.is_defined()) return "";
    reshape(input["role"], input["role"], input["shape"]);
    return input["role"];
  }

  // `name` is of the wide type.
  void give(int64_t port, const Value& name) {
    const Value& output = outputs_.at(port);
    if (output["dtype"] != wide_) compute(Expression(name), output["role"], output["dtype"]);
    reshape(output["dtype"] != wide_ ? output["role"] : name, output["role"], output["shape"]);
  }

  void standardize() {
    const Value centre = p_.centred() || !p_.is_norm() ? "centres" : "";
    Dict attrs = statistics_for(p_.kind);
    attrs.insert(attrs.end(), {{"axes", value_["axes"]}, {"epsilon", p_.epsilon}});
    add("kernelry.Statistics", {"s"}, {"factors", centre}, attrs);
    if (p_.mean >= 0 && p_.centred()) give(p_.mean, centre);
    if (p_.mean >= 0 && !p_.centred()) {
      const Value& mean = outputs_.at(p_.mean);
      add("ai.onnx.Expand", {Dict{{"value", 0}, {"dtype", mean["dtype"]}}}, {mean["role"]}, {{"shape", mean["shape"]}});
    }
    if (p_.inverse_deviation >= 0) give(p_.inverse_deviation, "factors");
    Value scale = operand("scale");
    if (const std::optional<Shape> channels = shape_of_channels()) {
      compute(Expression("factors").with(scale, "{0} * {1}"), "factors", wide_);
      add("ai.onnx.Expand", {centre}, {centre}, {{"shape", *channels}});
      compute(Expression(centre), centre, wide_);
      scale = "";
    }
    Expression y("s");
    y.with(centre, p_.kind == Kind::softmax ? "exp({0} - {1})" : "({0} - {1})");
    y.with("factors", p_.kind == Kind::log_softmax ? "{0} - {1}" : "{0} * {1}");
    y.with(scale, "{0} * {1}").with(operand("shift"), "{0} + {1}");
    const auto activated = [&](const std::string& x) {
      return p_.activation == "silu" ? formatted("swish({}, 1.0)", x) : formatted("sigmoid({})", x);
    };
    y.with(operand("gate"), "({0}) * " + activated("{1}"));
    if (!p_.gate.present() && !p_.activation.empty()) y.text = activated(y.text);
    compute(y, "s", outputs_.at(0)["dtype"]);
  }

  // In a channels-last image the statistics of groups change every few elements. Spread over their channels, they let
  // the formula take whole pixels in vectors. This is then their shape.
  std::optional<Shape> shape_of_channels() const {
    if (!p_.centred() || !p_.scale.present() || !value_["innermost"].is_defined()) return std::nullopt;
    const auto both = broadcast_shapes(value_["statisticsShape"].as_shape(), value_["scale"]["shape"].as_shape());
    if (!both || both->count() > p_.rows * p_.columns / 16) return std::nullopt;
    const bool spread = *both != value_["statisticsShape"].as_shape() && (*both)[value_["innermost"].as_int()] > 1;
    return spread ? both : std::nullopt;
  }

  void mark_largest() {
    const int64_t axis = value_["axes"].as_list().at(0).as_int();
    Shape along = Shape::filled(value_["shape"].as_list().size(), 1);
    along[axis] = p_.columns;
    add("ai.onnx.ArgMax", {"s"}, {"largest"}, {{"axis", axis}});
    add("ai.onnx.Range", {}, {"places"}, {{"start", 0}, {"limit", p_.columns}, {"delta", 1}});
    reshape("places", "places", along);
    compute(Expression("places").with("largest", "{0} == {1}"), "s", x_["dtype"]);
  }

  Value value_;
  Problem p_;
  Value x_;
  List outputs_;
  Value wide_;  // the type of sums and statistics
};

const ManifestFunction kNormalizeSteps("normalizeSteps",
                                       [](const jinja::Arguments& a) { return Composer(a[0], *a.scope).compose(); });

}  // namespace
}  // namespace kernelry::normalize
