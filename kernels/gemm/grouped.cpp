// groupedProblem(tensors, attrs) and groupedNBitsProblem(tensors, attrs): check a call of GroupedMatMul or of
// GroupedMatMulNBits, and give one slot's product with the Groups and the "outputShape". For the choice of tiles,
// "bySlot" and "byGroup" are plain products that make as much work.
#include "gemm/grouped.h"

#include <bit>

#include "core/json.h"
#include "core/strided.h"
#include "gemm/nbits.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

void check_group_table(const Value& table, const Shape& wanted, const Value& weights) {
  if (!table.is_defined() || table["shape"].as_shape() == wanted) return;
  refuse("{} is {}, but must be {}, since {} is {}", table["key"].as_string(), to_json(table["shape"]),
         to_string(wanted), weights["key"].as_string(), to_json(weights["shape"]));
}

// Sets the product's type and sizes, for weights with that many rows and columns.
Groups checked_groups(const Value& tensors, const Value& a, const Value& b, int64_t k, int64_t n, Problem& product) {
  const Shape rows = a["shape"].as_shape();
  const Value& indices = tensors["group_indices"];
  const Shape picks = indices["shape"].as_shape();
  const int64_t count = b["shape"].as_shape()[0];
  const std::string given = formatted("{} is {}", a["key"].as_string(), to_string(rows));
  if (rows[1] != k) {
    refuse("{} and {} is {}, so their inner sizes {} and {} differ", given, b["key"].as_string(), to_json(b["shape"]),
           rows[1], k);
  }
  if (picks[0] != rows[0]) refuse("{} and group_indices is {}, so their rows differ", given, to_string(picks));
  if (count == 0 && picks.count() > 0) refuse("{} has no group to pick", b["key"].as_string());
  check_group_table(tensors["bias"], {count, n}, b);
  product.dtype = dtype_named(a["dtype"].as_string());
  product.m = 1;
  product.n = n;
  product.k = k;
  product.has_c = tensors["bias"].is_defined();
  return {count,
          picks[0],
          picks[1],
          static_cast<size_t>(indices["port"].as_int()),
          static_cast<size_t>(merged(0, tensors["bias"]["port"]).as_int()),
          formatted("group_indices holds {{}}, but there are {} groups", count)};
}

Value with_groups(const Value& product, const Groups& g) {
  const int64_t n = product["n"].as_int();
  const int64_t used = std::max<int64_t>(std::min(g.groups, g.slots()), 1);
  const Shape output{g.tokens, g.picks, n};
  // Rounded, so that few counts of tokens need another shader.
  const Value by_slot = merged(product, Dict{{"n", checked_multiply(n, std::min<int64_t>(ceil_power(g.slots()), 64))}});
  const Value by_group =
      merged(product, Dict{{"m", ceil_power(ceil_div(g.slots(), used))}, {"n", checked_multiply(n, used)}});
  return merged(merged(product, g.to_value()),
                Dict{{"outputShape", output}, {"bySlot", by_slot}, {"byGroup", by_group}});
}

Value grouped_problem(const jinja::Arguments& arguments) {
  const Value& tensors = arguments[0];
  const bool transposed = arguments[1]["transB"].truthy();
  const Shape weights = tensors["weights"]["shape"].as_shape();
  Problem p;
  const Groups groups = checked_groups(tensors, tensors["input"], tensors["weights"], weights[transposed ? 2 : 1],
                                       weights[transposed ? 1 : 2], p);
  p.a = {p.k, 0, 1};
  p.b = transposed ? Strides{0, p.k, 1} : Strides{0, 1, p.n};
  p.c = {0, 1, 0};
  p.r = {0, 0, 0};
  p.y = {p.n, 1, 0};
  return with_groups(p.to_value(), groups);
}

Value grouped_nbits_problem(const jinja::Arguments& arguments) {
  const Value& tensors = arguments[0];
  const Value& attrs = arguments[1];
  const Value& b = tensors["B"];
  const Shape bytes = b["shape"].as_shape();
  NBitsProblem p;
  p.bits = checked_bits(attrs["bits"]);
  p.accuracy_level = attrs["accuracy_level"].as_int();
  const int64_t k = checked_multiply(bytes[2], 8 / p.bits);
  const Groups groups = checked_groups(tensors, tensors["A"], b, k, bytes[1], p.product);
  const bool blocked = attrs["block_size"].truthy();
  p.block_size = checked_block_size(blocked ? attrs["block_size"] : std::bit_ceil(std::max<uint64_t>(k, 16)));
  if (const int64_t unit = blocked ? p.block_size : 16; k % unit != 0)
    refuse("the weights' inner size is {}, but must be a multiple of {}", k, unit);
  const Shape columns = axes_of(bytes, 0, 2);
  check_group_table(tensors["scales"], blocked ? joined(columns, {p.blocks()}) : columns, b);
  if (const Value& zeros = tensors["zero_points"]; zeros.is_defined()) {
    p.zero_points = blocked ? ZeroPoints::packed : ZeroPoints::shared;
    if (!blocked && bytes[1] % (8 / p.bits) != 0) refuse("the zero points of {} columns fill no whole bytes", bytes[1]);
    check_group_table(zeros,
                      blocked ? joined(columns, {p.packed_zero_bytes()}) : Shape{bytes[0], bytes[1] / (8 / p.bits)}, b);
  }
  p.lay_out(k);
  return with_groups(p.to_value(), groups);
}

const std::array kGroupedFunctions{ManifestFunction("groupedProblem", grouped_problem),
                                   ManifestFunction("groupedNBitsProblem", grouped_nbits_problem)};

}  // namespace

Value Groups::to_value() const {
  return Dict{
      {"groups", groups},      {"tokens", tokens}, {"picks", picks}, {"slots", slots()}, {"indicesPort", indices_port},
      {"biasPort", bias_port}, {"fault", fault}};
}

Groups Groups::from_value(const Value& value) {
  return {value["groups"].as_int(),
          value["tokens"].as_int(),
          value["picks"].as_int(),
          static_cast<size_t>(value["indicesPort"].as_int()),
          static_cast<size_t>(value["biasPort"].as_int()),
          value["fault"].as_string()};
}

}  // namespace kernelry::gemm
