#include "attention/lowering.h"

#include <cmath>

#include "core/json.h"
#include "core/strided.h"
#include "core/text.h"
#include "package/bind.h"

namespace kernelry::attention {
namespace {

constexpr int64_t kMostHeads = 1 << 16;

}  // namespace

Heads Heads::part(int64_t first, int64_t heads) const {
  Heads result = *this;
  result.shape[1] = heads;
  result.rows.offset += first * rows.head;
  return result;
}

Lowering::Lowering(const jinja::Arguments& arguments)
    : attrs(arguments[1]), tensors_(arguments[0]), present_(arguments.scope->find("present")) {
  for (const char* name : {"num_heads", "q_num_heads", "kv_num_heads"}) {
    if (attrs[name].is_defined() && (whole(name) < 0 || whole(name) > kMostHeads))
      refuse("{} is {}, but must be 0 to {}", name, whole(name), kMostHeads);
  }
}

bool Lowering::has_both(std::string_view first, std::string_view second) const {
  if (has(first) != has(second)) refuse("{} and {} must be given together", first, second);
  return has(first);
}

void Lowering::require(bool holds, std::string_view role, std::string_view wanted) const {
  if (!holds) refuse("{} is {}, but must {}", role, to_string(shape(role)), wanted);
}

Layout Lowering::batched(std::string_view role) const {
  const Layout x = layout_of(tensors_[role]);
  return p.starts ? Layout(x.dtype, joined({1}, x.shape), joined({0}, x.strides)) : x;
}

Heads Lowering::heads_of(std::string_view role, int64_t heads) const {
  const Layout x = batched(role);
  const int64_t port = tensors_[role]["port"].as_int();
  require(x.shape.rank() == 3 || x.shape.rank() == 4, role, "have rank 3 or 4");
  if (x.shape.rank() == 4) {
    require(heads == 0 || heads == x.shape[1], role, formatted("have the {} heads that the attributes say", heads));
    return {std::string(role), x.shape, {port, 0, x.strides[0], x.strides[1], x.strides[2]}};
  }
  require(heads > 0 && x.shape[2] % heads == 0, role,
          formatted("divide into the {} heads that the attributes say", heads));
  const int64_t width = x.shape[2] / heads;
  return {std::string(role), {x.shape[0], heads, x.shape[1], width}, {port, 0, x.strides[0], width, x.strides[1]}};
}

Heads Lowering::packed(std::string_view role, int64_t index, int64_t count) const {
  const Layout x = batched(role);
  const int64_t heads = whole("num_heads");
  require(
      x.shape.rank() == 5 && x.shape[2] == heads && x.shape[3] == count, role,
      formatted("be ({}, {}, {}, head size) when it is packed", p.starts ? "tokens" : "batch, sequence", heads, count));
  return {std::string(role),
          {x.shape[0], heads, x.shape[1], x.shape[4]},
          {tensors_[role]["port"].as_int(), index * x.strides[3], x.strides[0], x.strides[2], x.strides[1]}};
}

std::array<Heads, 3> Lowering::split(std::string_view role, int64_t value_columns) const {
  const int64_t heads = whole("num_heads");
  const Heads all = heads_of(role, 1);
  const int64_t hidden = all.shape[3];
  const int64_t values = value_columns < 0 ? hidden / 3 : value_columns;
  const int64_t keys = (hidden - values) / 2;
  require(heads > 0 && keys > 0 && 2 * keys + values == hidden && keys % heads == 0 && values % heads == 0, role,
          formatted("divide into a query, a key and a value of {} heads each", heads));
  const auto part = [&](int64_t first, int64_t columns) {
    return Heads{all.role,
                 {all.shape[0], heads, all.shape[2], columns / heads},
                 {all.rows.port, first, all.rows.batch, columns / heads, all.rows.row}};
  };
  return {part(0, keys), part(keys, keys), part(2 * keys, values)};
}

Rows Lowering::table(std::string_view role, const Shape& wanted) const {
  if (!has(role)) return {};
  require(shape(role) == wanted, role, "be " + to_string(wanted));
  return {tensors_[role]["port"].as_int()};
}

Rows Lowering::matrix(std::string_view role, int64_t rows) const {
  require(shape(role)[0] == rows && shape(role)[1] > 0, role, formatted("have {} rows, and columns", rows));
  return {tensors_[role]["port"].as_int(), 0, shape(role)[1]};
}

Rows Lowering::lengths_of(std::string_view role) const {
  require(shape(role).count() == p.batch, role, formatted("have {} elements", p.batch));
  return {tensors_[role]["port"].as_int(), 0, 1};
}

void Lowering::set_heads(const Heads& q, const Heads& k, const Heads& v) {
  p.batch = q.shape[0];
  p.heads = q.shape[1];
  p.queries = q.shape[2];
  p.depth = q.shape[3];
  p.kv_heads = k.shape[1];
  p.fresh = p.capacity = k.shape[2];
  p.columns = v.shape[3];
  p.q = q.rows;
  p.k = k.rows;
  p.v = v.rows;
  require(k.shape[0] == p.batch && k.shape[3] == p.depth, k.role,
          formatted("have the batch {} and the head size {} of {}", p.batch, p.depth, q.role));
  require(axes_of(v.shape, 0, 3) == axes_of(k.shape, 0, 3), v.role, "have the batch, heads and length of " + k.role);
  if (p.heads < 1 || p.kv_heads < 1 || p.heads % p.kv_heads != 0)
    refuse("there are {} query heads, which is no multiple of the {} key heads", p.heads, p.kv_heads);
  if (std::min(p.depth, p.columns) < 1 || std::max(p.depth, p.columns) > kWidestHead)
    refuse("the heads' sizes are {} and {}, but must be 1 to {}", p.depth, p.columns, kWidestHead);
}

void Lowering::set_grouped_heads() {
  const int64_t heads = whole("num_heads");
  const int64_t kv_heads = whole("kv_num_heads");
  if (has_both("key", "value")) {
    set_heads(heads_of("query", heads), heads_of("key", kv_heads), heads_of("value", kv_heads));
    require(p.fresh == p.queries, "key", "be as long as query");
  } else {
    const Heads all = heads_of("query", heads + 2 * kv_heads);
    set_heads(all.part(0, heads), all.part(heads, kv_heads), all.part(heads + kv_heads, kv_heads));
  }
}

void Lowering::set_past() {
  if (!has_both("past_key", "past_value")) return;
  p.past = shape("past_key")[2];
  p.capacity = p.past + p.fresh;
  p.cached = true;
  table("past_key", {p.batch, p.kv_heads, p.past, p.depth});
  table("past_value", {p.batch, p.kv_heads, p.past, p.columns});
  if (p.past == 0) return;
  p.past_k = heads_of("past_key", 0).rows;
  p.past_v = heads_of("past_value", 0).rows;
}

void Lowering::set_capacity(int64_t capacity) {
  p.capacity = capacity;
  if (p.past != capacity || !has("past_key")) return;
  if (wants("present_key") != wants("present_value"))
    refuse("present_key and present_value must be asked for together");
  p.in_place = wants("present_key");
  if (p.in_place) p.past_k = p.past_v = {};
}

void Lowering::set_past_length() {
  if (!has("past_sequence_length")) refuse("past_present_share_buffer is 1, which needs past_sequence_length");
  require(shape("past_sequence_length").count() == 1, "past_sequence_length", "be one number");
  if (p.queries > p.capacity) refuse("there are {} new tokens, but the cache holds {}", p.queries, p.capacity);
  p.lengths = table("past_sequence_length", shape("past_sequence_length"));
  p.appends = true;
  p.uncounted = p.queries;
  p.longest = p.capacity;
}

void Lowering::cover(std::string_view role, int64_t keys) {
  if (!p.appends) return require(keys == p.capacity, role, formatted("have {} keys", p.capacity));
  require(keys >= p.queries, role, formatted("have at least {} keys", p.queries));
  p.visible = p.longest = std::min(p.longest, keys);
}

void Lowering::set_padding(std::string_view role) {
  const Shape given = shape(role);
  p.padding = table(role, given);
  p.filter = attrs["mask_filter_value"].as_real();
  // Of 3 · batch + 2 numbers, all but the counts only say where the entries would start if they were packed.
  p.counts = given == Shape{p.batch} || given == Shape{3 * p.batch + 2} || given == Shape{2 * p.batch};
  if (p.counts) {
    p.front = given[0] == 2 * p.batch ? p.batch : 0;
    p.padding.batch = 1;
    p.padding.column = 0;
    return;
  }
  require(
      given.rank() > 1 && (given == Shape{p.batch, given.back()} || given == Shape{p.batch, p.queries, given.back()}),
      role,
      formatted("be [{0}], [{1}], [{2}], [{0}, keys] or [{0}, {3}, keys]", p.batch, 2 * p.batch, 3 * p.batch + 2,
                p.queries));
  cover(role, given.back());
  p.padding.row = given.rank() == 3 ? given.back() : 0;
  p.padding.batch = given.back() * (given.rank() == 3 ? p.queries : 1);
}

void Lowering::set_biases(bool projected) {
  if (!has("bias")) return;
  const int64_t port = table("bias", {p.heads * (2 * p.depth + p.columns)}).port;
  p.q_bias = {port, 0, 0, p.depth};
  if (projected) return;
  p.k_bias = {port, p.heads * p.depth, 0, p.depth};
  p.v_bias = {port, 2 * p.heads * p.depth, 0, p.columns};
  p.cached = true;
}

void Lowering::set_norms() {
  if (!has_both("q_norm_weight", "k_norm_weight")) return;
  p.q_norm = table("q_norm_weight", {p.depth});
  p.k_norm = table("k_norm_weight", {p.depth});
  const auto epsilon = [&](std::string_view own) {
    const std::string_view name = attrs[own].is_number() ? own : "qk_norm_epsilon";
    const double value = attrs[name].as_real();
    if (!std::isfinite(value) || value <= 0) refuse("{} is {}, but must be positive", name, value);
    return value;
  };
  p.q_epsilon = epsilon("q_norm_epsilon");
  p.k_epsilon = epsilon("k_norm_epsilon");
}

void Lowering::set_rotary() {
  if (whole("do_rotary") == 0) return;
  if (!has_both("cos_cache", "sin_cache")) refuse("do_rotary is 1, which needs cos_cache and sin_cache");
  const Shape given = shape("cos_cache");
  const int64_t most = (p.depth - p.first_turned) / 2;
  require(given[0] > 0 && given[1] > 0 && given[1] <= most, "cos_cache",
          formatted("have rows, and 1 to {} columns", most));
  p.cos = table("cos_cache", given);
  p.sin = table("sin_cache", given);
  p.angles = std::min(given[0], kUnbounded);
  p.pairs = given[1];
  p.interleaved = whole("rotary_interleaved") != 0;
  p.fault += formatted("; or a position is beyond the {} rows of cos_cache", given[0]);
}

int64_t Lowering::set_mask(std::string_view role) {
  const Layout x = layout_of(tensors_[role]);
  const Shape scores{p.batch, p.heads, p.queries, x.shape.rank() > 0 ? x.shape.back() : p.capacity};
  require(broadcast_shapes(x.shape, scores) == scores, role,
          formatted("broadcast to [{}, {}, {}, keys]", p.batch, p.heads, p.queries));
  const Strides steps = broadcast_strides(x.shape, x.strides, scores);
  p.mask = {tensors_[role]["port"].as_int(), 0, steps[0], steps[1], steps[2], steps[3]};
  p.visible = std::min(scores[3], p.visible);
  return scores[3];
}

Value Lowering::finish(bool apart) {
  if (p.capacity < 1 && p.queries > 0) refuse("there are queries, but no keys");
  if (std::max(p.capacity, p.queries) > kLongestSequence)
    refuse("there are {} queries and {} keys, but may be at most {}", p.queries, p.capacity, kLongestSequence);
  const double scale = attrs["scale"].is_number() ? attrs["scale"].as_real() : 0;
  // Microsoft's operators, whose default is 0, take that for none.
  const bool given = attrs["scale"].is_number() && (scale != 0 || !attrs["num_heads"].is_defined());
  p.scale = given ? scale : 1 / std::sqrt(p.depth);
  p.softcap = std::max(merged(0.0, attrs["softcap"]).as_real(), 0.0);
  const int64_t hidden = p.heads * p.columns;
  p.y = {0, 0, p.queries * hidden, apart ? p.queries * p.columns : p.columns, apart ? p.columns : hidden};
  const Shape output = apart ? Shape{p.batch, p.heads, p.queries, p.columns} : Shape{p.batch, p.queries, hidden};
  if (p.starts) p.y.batch = 0;
  return merged(p.to_value(), Dict{{"outputShape", p.starts ? Shape{p.tokens, hidden} : output}});
}

}  // namespace kernelry::attention
