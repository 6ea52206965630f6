// linearAttentionProblem(shapes, attrs, present, strict) and gatedDeltaProblem(shapes, attrs, present, values): the
// problem, with the outputs' "shapes" and the "fault". A `strict` operator refuses the gates that its rule does not
// use.
#include "linear_attention/problem.h"

#include <cmath>

#include "common/spans.h"
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/strided.h"
#include "package/functions.h"

namespace kernelry::linear_attention {
namespace {

Shape followed_by(Shape shape, const Shape& more) {
  for (const int64_t size : more) shape.push_back(size);
  return shape;
}

// Which of them an input's shape is; the first if it is absent.
size_t shape_among(const Value& shapes, std::string_view port, const std::vector<Shape>& allowed) {
  if (!shapes[port].is_defined()) return 0;
  const Shape given = shapes[port].as_shape();
  std::vector<std::string> listed;
  for (const Shape& shape : allowed) {
    if (shape == given) return listed.size();
    listed.push_back(to_string(shape));
  }
  refuse("{} is {}, but the other inputs and the attributes ask for {}", port, to_string(given), join(listed, " or "));
}

// Whether the rule has the term, "gated" or "delta", that takes this input.
bool rule_takes(const jinja::Arguments& a, std::string_view port, std::string_view term, bool strict) {
  const std::string& rule = a[1]["update_rule"].as_string();
  const bool takes = rule.find(term) != std::string::npos;
  if (takes != a[0][port].is_defined() && (takes || strict))
    refuse("the update_rule '{}' {} {}", rule, takes ? "needs" : "takes no", port);
  return takes;
}

int64_t whole_heads(std::string_view port, const Shape& shape, int64_t divisor) {
  if (shape.back() == 0 || shape.back() % divisor != 0)
    refuse("{} is {}, but its last size must be a positive multiple of {}", port, to_string(shape), divisor);
  return shape.back() / divisor;
}

Value finished(Problem p, const Value& attrs, const List& shapes) {
  p.scale = attrs["scale"].truthy() ? attrs["scale"].as_real() : 1 / std::sqrt(static_cast<double>(p.key_size));
  return merged(to_fields(p), Dict{{"shapes", shapes}, {"fault", offsets_fault("cu_seqlens", p.tokens)}});
}

void count_heads(Problem& p, const Value& shapes, const Value& attrs, bool strict) {
  p.query_heads = attrs["q_num_heads"].as_int();
  const int64_t shared = attrs["kv_num_heads"].as_int();
  const int64_t own = merged(0, attrs["v_num_heads"]).as_int();
  if (p.query_heads < 1 || shared < 1) refuse("q_num_heads and kv_num_heads must be positive");
  if (own < 0 || (own > 0 && (p.query_heads != shared || own % shared != 0)))
    refuse("v_num_heads is {}, but must be 0, or a multiple of q_num_heads and kv_num_heads, which are equal", own);
  if (p.query_heads % shared != 0 && (strict || shared % p.query_heads != 0))
    refuse("q_num_heads is {}, but must be a multiple{} of kv_num_heads, {}", p.query_heads,
           strict ? "" : " or a divisor", shared);
  p.heads = own > 0 ? own : shared;
  p.output_heads = std::max(p.heads, p.query_heads);
  p.key_size = whole_heads("query", shapes["query"].as_shape(), p.query_heads);
  p.value_size = whole_heads("value", shapes["value"].as_shape(), p.heads);
  // ONNX Runtime lets several states share a key.
  p.key_heads = strict ? shared : whole_heads("key", shapes["key"].as_shape(), p.key_size);
  if (p.heads % p.key_heads != 0) refuse("key has {} heads, which do not divide kv_num_heads, {}", p.key_heads, shared);
}

Value linear_attention_problem(const jinja::Arguments& a) {
  const Value& shapes = a[0];
  const bool strict = a[3].truthy();
  const Shape lead = axes_of(shapes["query"].as_shape(), 0, 2);
  const int64_t length = lead[1];
  Problem p{.batch = lead[0], .tokens = lead.count()};
  count_heads(p, shapes, a[1], strict);
  const auto each = [&](int64_t heads, int64_t size) { return followed_by(lead, {checked_multiply(heads, size)}); };
  shape_among(shapes, "key", {each(p.key_heads, p.key_size)});
  shape_among(shapes, "value", {each(p.heads, p.value_size)});
  if (rule_takes(a, "decay", "gated", strict))
    p.decay_width = shape_among(shapes, "decay", {each(p.heads, 1), each(p.heads, p.key_size)}) == 0 ? 1 : p.key_size;
  if (rule_takes(a, "beta", "delta", strict))
    p.beta_heads = shape_among(shapes, "beta", {each(p.heads, 1), each(1, 1)}) == 0 ? p.heads : 1;

  const Shape one{p.heads, p.key_size, p.value_size};
  Shape state = followed_by({p.batch}, one);
  if (const int64_t window = merged(0, a[1]["state_window"]).as_int(); window > 0) {
    p.keeps = p.windowed = true;
    p.kept_batch = one.count();
    p.kept_step = state.count();
    p.kept_from = std::max<int64_t>(length - window, 0);
    p.past_start = p.final_start = checked_multiply(window - 1, p.kept_step);
    p.kept_start = std::clamp<int64_t>(window - length, 0, window - 1) * p.kept_step;
    state = followed_by({window}, state);
  } else if (a[2]["states"].truthy() && length > 0) {
    p.keeps = true;
    p.kept_step = one.count();
    p.kept_batch = checked_multiply(length, p.kept_step);
  }
  shape_among(shapes, "past_state", {state});
  return finished(p, a[1], {each(p.output_heads, p.value_size), state, followed_by(lead, one)});
}

// Gives the axes of the tokens.
Shape read_heads(Problem& p, const Value& shapes) {
  const Shape query = shapes["query"].as_shape();
  p.packed = !shapes["key"].is_defined();
  if (p.packed == shapes["value"].is_defined()) refuse("key and value must both be given, or both be packed in query");
  const size_t own_axes = p.packed ? 1 : 2;
  if (query.rank() != own_axes + 1 && (query.rank() != own_axes + 2 || p.ragged)) {
    refuse("query is {}, but must have the axis of the tokens, or without cu_seqlens [batch, tokens], and {} more",
           to_string(query), own_axes);
  }
  const Shape lead = axes_of(query, 0, query.rank() - own_axes);
  if (p.packed && !shapes["initial_state"].is_defined()) refuse("a packed query needs initial_state for its sizes");
  const Shape value = p.packed ? axes_of(shapes["initial_state"].as_shape(), 0, 3) : shapes["value"].as_shape();
  if (!p.packed && value.rank() != query.rank()) refuse("value is {}, but must have query's rank", to_string(value));
  p.heads = p.output_heads = value[value.rank() - 2];
  p.value_size = value.back();
  p.key_size = p.packed ? shapes["initial_state"].as_shape()[3] : query.back();
  if (p.heads == 0 || p.value_size == 0 || p.key_size == 0) refuse("the heads and their sizes must not be 0");
  const int64_t values = checked_multiply(p.heads, p.value_size);
  p.query_heads = p.key_heads = p.packed ? (query.back() - values) / 2 / p.key_size : query[lead.rank()];
  if (p.query_heads < 1 || p.heads % p.query_heads != 0 || (p.packed && p.query_pitch() != query.back()))
    refuse("query is {}, but must have whole heads, whose number divides the {} of the values", to_string(query),
           p.heads);
  shape_among(shapes, "key", {query});
  shape_among(shapes, "value", {followed_by(lead, {p.heads, p.value_size})});
  return lead;
}

void read_gates(Problem& p, const jinja::Arguments& a, const Shape& lead) {
  const Value& shapes = a[0];
  const Value& attrs = a[1];
  const Shape heads = followed_by(lead, {p.heads});
  if (rule_takes(a, "decay", "gated", true))
    p.decay_width = shape_among(shapes, "decay", {heads, followed_by(heads, {p.key_size})}) == 0 ? 1 : p.key_size;
  if (rule_takes(a, "beta", "delta", true)) p.beta_heads = p.heads;
  shape_among(shapes, "beta", {heads});
  const Value& gate = attrs["gate_activation"];
  if (gate != "none") p.gate = gate == "softplus" || gate == "qwen" ? kSoftplusGate : kSigmoidGate;
  if (shapes["a_log"].is_defined() != (gate != "none") || shapes["dt_bias"].is_defined() != (gate != "none"))
    refuse("a_log and dt_bias must be given if, and only if, there is a gate_activation");
  shape_among(shapes, "a_log", {{p.heads}});
  const int64_t width = std::max<int64_t>(p.decay_width, 1);
  if (shape_among(shapes, "dt_bias", {{p.heads}, {p.heads, width}, {p.heads * width}}) > 0) p.bias_width = width;
  p.gate_bound = attrs["gate_lower_bound"].as_real();
  if (p.gate == kSigmoidGate && !(p.gate_bound < 0))
    refuse("gate_lower_bound is {}, but must be negative", p.gate_bound);
  p.sigmoid_beta = attrs["beta_activation"] == "sigmoid";
}

Value gated_delta_problem(const jinja::Arguments& a) {
  const Value& shapes = a[0];
  Problem p{.ragged = shapes["cu_seqlens"].is_defined(), .normalized = a[1]["qk_l2_norm"].truthy(), .transposed = true};
  const Shape lead = read_heads(p, shapes);
  p.tokens = lead.count();
  if (p.ragged) {
    p.batch = shapes["cu_seqlens"].as_shape()[0] - 1;
    if (p.batch < 1) refuse("cu_seqlens must have at least two elements");
  } else if (lead.rank() == 2) {
    p.batch = lead[0];
  } else {
    if (!shapes["initial_state"].is_defined())
      refuse("only cu_seqlens or initial_state can tell the size of the batch");
    p.batch = shapes["initial_state"].as_shape()[0];
    if (p.batch == 0 ? p.tokens != 0 : p.tokens % p.batch != 0)
      refuse("{} tokens are not the same number for each of initial_state's {} sequences", p.tokens, p.batch);
  }
  const Shape state{p.batch, p.heads, p.value_size, p.key_size};
  shape_among(shapes, "initial_state", {state});
  read_gates(p, a, lead);

  p.capacity = a[1]["state_update_capacity"].as_int();
  if (shapes["capture_count"].is_defined() != (p.capacity > 0))
    refuse("capture_count must be given if, and only if, state_update_capacity is positive");
  shape_among(shapes, "capture_count", {{p.batch}});
  const List& active = a[3]["state_update_active"].items();
  if (shapes["state_update_active"].is_defined() && active.size() != 1)
    refuse("state_update_active must be one number");
  if (a[2]["state_update"].truthy() && (active.empty() || active[0].truthy())) p.capturable = p.capacity;
  return finished(p, a[1], {followed_by(lead, {p.heads, p.value_size}), state, Shape{p.batch, p.captured_size()}});
}

const ManifestFunction kLinearAttentionProblem("linearAttentionProblem", linear_attention_problem);
const ManifestFunction kGatedDeltaProblem("gatedDeltaProblem", gated_delta_problem);

}  // namespace
}  // namespace kernelry::linear_attention
