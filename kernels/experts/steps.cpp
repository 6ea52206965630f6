// expertsShape(tensors, attrs): checks a call of MoE or QMoE, and gives the output's shape.
// expertsSteps(tensors, attrs): the call as a composition.
#include "common/steps.h"
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "gemm/nbits.h"
#include "package/functions.h"

namespace kernelry::experts {
namespace {

class Mixture : Steps {
 public:
  Mixture(const Value& tensors, const Value& attrs)
      : tensors_(tensors),
        attrs_(attrs),
        quantized_(attrs["quant_type"].is_defined()),
        block_size_(attrs["block_size"].truthy() ? gemm::checked_block_size(attrs["block_size"]) : 0),
        shape_(tensors["input"]["shape"].as_shape()),
        picks_(attrs["k"].as_int()),
        experts_(tensors["router_probs"]["shape"].as_shape().back()),
        inter_(checked_multiply(tensors["fc2_experts_weights"]["shape"].as_shape().back(), per_element(2))),
        fusion_(attrs["activation_type"].as_string().ends_with("glu") ? attrs["swiglu_fusion"].as_int() : 0) {
    if (shape_.rank() != 2 && shape_.rank() != 3) refuse("input is {}, but must have rank 2 or 3", to_string(shape_));
    hidden_ = shape_.back();
    tokens_ = axes_of(shape_, 0, shape_.rank() - 1).count();
  }

  const Shape& checked_shape() const {
    expect("router_probs", {tokens_, experts_});
    expect("router_weights", {tokens_, experts_});
    if (picks_ < 1 || picks_ > experts_) refuse("k is {}, but there are {} experts", picks_, experts_);
    for (const auto& [role, tensor] : tensors_.as_dict()) {
      if (role.ends_with("_scale")) refuse("{} is not for the quant_type 'int'", role);
      if (role.starts_with("fc3") && !has(weights_of(3))) refuse("{} needs {}", role, weights_of(3));
    }
    check_activation();
    check_projection(1, fusion_ != 0 ? checked_multiply(inter_, 2) : inter_, hidden_);
    check_projection(2, hidden_, inter_);
    if (has(weights_of(3))) check_projection(3, inter_, hidden_);
    return shape_;
  }

  List steps() && {
    // Scales of another type than the input's lose nothing if all is float32.
    const Value& dtype = tensors_["input"]["dtype"];
    const bool widens = quantized_ && tensors_["fc1_scales"]["dtype"] != dtype;
    for (const auto& [role, tensor] : tensors_.as_dict()) {
      if (widens && tensor["dtype"] != "uint8" && tensor["dtype"] != "float32") cast(role, DType::float32);
    }
    const int64_t slots = checked_multiply(tokens_, picks_);
    add("kernelry.RouteTokens", {"router_probs", given("router_weights")}, {"picks", "shares"},
        {{"k", picks_},
         {"normalize", attrs_["normalize_routing_weights"]},
         {"sparse_mixer", attrs_["use_sparse_mixer"]}});
    reshape("input", {tokens_, hidden_});
    activate();
    reshape("inter", {slots, inter_});
    reshape("picks", {slots, 1});
    project(2, "inter", "results");
    reshape("results", {tokens_, picks_, hidden_});
    reshape("shares", {tokens_, 1, picks_});
    add("ai.onnx.MatMul", {"shares", "results"}, {"output"}, {});
    reshape("output", shape_);
    if (widens && dtype != "float32") cast("output", dtype_named(dtype.as_string()));
    return std::move(list);
  }

 private:
  static std::string weights_of(int layer) { return formatted("fc{}_experts_weights", layer); }
  static std::string bias_of(int layer) { return formatted("fc{}_experts_bias", layer); }
  static std::string scales_of(int layer) { return formatted("fc{}_scales", layer); }
  static std::string zeros_of(int layer) { return formatted("fc{}_zero_points", layer); }

  bool has(const std::string& role) const { return tensors_[role].is_defined(); }
  std::string given(const std::string& role) const { return has(role) ? role : ""; }

  int64_t bits_of(int layer) const {
    const Value& own = attrs_[formatted("fc{}_expert_weight_bits", layer)];
    return gemm::checked_bits(own.is(Value::Kind::null) ? attrs_["expert_weight_bits"] : own);
  }

  // The weights in one element of that projection's tensor.
  int64_t per_element(int layer) const { return quantized_ ? 8 / bits_of(layer) : 1; }

  void expect(const std::string& role, const Shape& wanted) const {
    if (!has(role) || tensors_[role]["shape"].as_shape() == wanted) return;
    refuse("{} is {}, but must be {} for {} tokens, {} experts, a hidden size of {} and an inter size of {}", role,
           to_json(tensors_[role]["shape"]), to_string(wanted), tokens_, experts_, hidden_, inter_);
  }

  void check_activation() const {
    const std::string& type = attrs_["activation_type"].as_string();
    if (fusion_ != 0 && has(weights_of(3))) refuse("with swiglu_fusion there is no {}", weights_of(3));
    if (type == "geglu" && fusion_ == 0) refuse("geglu needs a swiglu_fusion of 1 or 2");
    if (type == "swiglu" && fusion_ == 0 && !has(weights_of(3)))
      refuse("swiglu needs {}, or a swiglu_fusion of 1 or 2", weights_of(3));
    if (type != "swiglu" && attrs_["swiglu_limit_after_activation"].truthy())
      refuse("swiglu_limit_after_activation is for swiglu only");
    if (attrs_["fc3_expert_weight_bits"].truthy() && fusion_ != 0 && bits_of(3) != bits_of(1))
      refuse("with swiglu_fusion, FC3 must have the bits of FC1");
  }

  void check_projection(int layer, int64_t n, int64_t k) const {
    const int64_t together = per_element(layer);
    if (const int64_t unit = std::max<int64_t>(block_size_, 16); quantized_ && k % unit != 0)
      refuse("the {} size is {}, but must be a multiple of {}", layer == 2 ? "inter" : "hidden", k, unit);
    expect(weights_of(layer), {experts_, n, k / together});
    expect(bias_of(layer), {experts_, n});
    if (!quantized_) return;
    if (!has(scales_of(layer))) refuse("the input {} is missing", scales_of(layer));
    Shape table{experts_, n};
    if (block_size_ != 0) table.push_back(k / block_size_);
    expect(scales_of(layer), table);
    table.back() = ceil_div(table.back(), together);
    expect(zeros_of(layer), table);
  }

  void project(int layer, const char* from, const char* to) {
    const std::string bias = given(bias_of(layer));
    if (!quantized_)
      return add("ai.onnx.GroupedMatMul", {from, weights_of(layer), "picks", bias}, {to}, {{"transB", 1}});
    add("kernelry.GroupedMatMulNBits",
        {from, weights_of(layer), scales_of(layer), given(zeros_of(layer)), "picks", bias}, {to},
        {{"bits", bits_of(layer)},
         {"block_size", block_size_},
         {"accuracy_level", block_size_ != 0 ? attrs_["accuracy_level"] : 0}});
  }

  void activate() {
    project(1, "input", "gate");
    if (has(weights_of(3))) project(3, "input", "linear");
    const auto slice = [&](const char* to, int64_t start, int64_t end) {
      add("ai.onnx.Slice", {"gate"}, {to},
          {{"starts", List{start}}, {"ends", List{end}}, {"axes", List{2}}, {"steps", List{fusion_ == 1 ? 2 : 1}}});
    };
    if (fusion_ != 0) {
      slice("linear", fusion_ == 1 ? 1 : inter_, 2 * inter_);
      slice("gate", 0, fusion_ == 1 ? 2 * inter_ : inter_);
    }
    add("kernelry.ExpertActivation", {"gate", fusion_ != 0 || has(weights_of(3)) ? "linear" : ""}, {"inter"},
        {{"type", attrs_["activation_type"]},
         {"alpha", attrs_["activation_alpha"]},
         {"beta", attrs_["activation_beta"]},
         {"limit", attrs_["swiglu_limit"]},
         {"limit_after", attrs_["swiglu_limit_after_activation"]}});
  }

  Value tensors_;
  Value attrs_;
  bool quantized_;
  int64_t block_size_;  // 0 without blocks
  Shape shape_;
  int64_t picks_;
  int64_t experts_;
  int64_t inter_;
  int64_t fusion_;
  int64_t hidden_ = 0;
  int64_t tokens_ = 0;
};

const std::array kExpertsFunctions{
    ManifestFunction("expertsShape",
                     [](const jinja::Arguments& a) { return Value(Mixture(a[0], a[1]).checked_shape()); }),
    ManifestFunction("expertsSteps", [](const jinja::Arguments& a) { return Mixture(a[0], a[1]).steps(); })};

}  // namespace
}  // namespace kernelry::experts
