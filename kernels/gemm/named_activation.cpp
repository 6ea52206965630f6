// namedActivation(name, parameters): the activation that ONNX Runtime's fused operators call by an operator's name.
// The parameters are that operator's attributes in the order of the alphabet, or Clip's bounds; none takes the default.
#include "core/json.h"
#include "core/text.h"
#include "map/formula.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

// Each is a formula of x, p and q, and then the defaults of p and q.
const Dict& named_activations() {
  static const Dict kTable{{"Clip", List{"min(max(x, p), q)", nullptr, nullptr}},
                           {"Elu", List{"elu(x, p, 1)", 1.0}},
                           {"HardSigmoid", List{"hard_sigmoid(x, p, q)", 0.2, 0.5}},
                           {"HardSwish", List{"hard_swish(x)"}},
                           {"LeakyRelu", List{"leaky_relu(x, p)", 0.01}},
                           {"ParametricSoftplus", List{"p * softplus(q * x)", nullptr, nullptr}},
                           {"Relu", List{"relu(x)"}},
                           {"ScaledTanh", List{"p * tanh(q * x)", nullptr, nullptr}},
                           {"Selu", List{"elu(x, p, 1) * q", 1.67326319217681884765625, 1.05070102214813232421875}},
                           {"Sigmoid", List{"sigmoid(x)"}},
                           {"Silu", List{"swish(x, 1.0)"}},
                           {"Softplus", List{"softplus(x)"}},
                           {"Softsign", List{"softsign(x)"}},
                           {"Tanh", List{"tanh(x)"}},
                           {"ThresholdedRelu", List{"threshold(x, p)", 1.0}}};
  return kTable;
}

Value named_activation(const jinja::Arguments& arguments) {
  if (!arguments[0].truthy()) return "";
  const std::string& name = arguments[0].as_string();
  const List& entry = lookup(named_activations(), name).items();
  if (entry.empty()) refuse("activation is '{}', but must be one of {}", name, join(keys_of(named_activations())));
  List given = arguments[1].truthy() ? arguments[1].as_list() : List();
  given.resize(entry.size() - 1, nullptr);
  jinja::Scope scope;
  for (size_t i = 0; i < given.size(); ++i) {
    const Value& parameter = given[i].is(Value::Kind::null) ? entry[i + 1] : given[i];
    if (!parameter.is_number()) refuse("the activation {} needs {} number(s) as parameters", name, given.size());
    scope.set(i == 0 ? "p" : "q", parameter.as_real());
  }
  const List inputs{Dict{{"key", "x"}, {"dtype", "float32"}}};
  return map::compile_formula(entry[0].as_string(), inputs, DType::float32, scope).to_value();
}

const ManifestFunction kNamedActivation("namedActivation", named_activation);

}  // namespace
}  // namespace kernelry::gemm
