// 0.5 · x · (1 + tanh(√(2/π) · (x + 0.044715 · x³))) becomes com.microsoft.FastGelu, however the cubic is spelled.
#include <numbers>

#include "graph/rewrites/match.h"
#include "graph/rewrites/rewrites.h"

namespace kernelry::graph {
namespace {

// The coefficients of 1, x, x² and x³.
using Cubic = std::array<double, 4>;

std::optional<Cubic> product_of(const Cubic& a, const Cubic& b) {
  Cubic product{};
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < b.size(); ++j) {
      if (a[i] * b[j] == 0) continue;
      if (i + j >= product.size()) return std::nullopt;
      product[i + j] += a[i] * b[j];
    }
  }
  return product;
}

std::optional<Cubic> cubic_of(Match& match, ValueId value, ValueId x, int depth) {
  if (value == x) return Cubic{0, 1, 0, 0};
  if (const std::optional<double> number = match.scalar(value)) return Cubic{*number, 0, 0, 0};
  if (const Node* power = match.take(value, "Pow")) {
    const bool cube = power->input(0) == x && match.scalar(power->input(1)) == 3;
    return cube ? std::optional(Cubic{0, 0, 0, 1}) : std::nullopt;
  }
  const Node* sum = match.take(value, "Add");
  const Node* node = sum != nullptr ? sum : match.take(value, "Mul");
  if (node == nullptr || depth == 0) return std::nullopt;
  std::optional<Cubic> a = cubic_of(match, node->input(0), x, depth - 1);
  const std::optional<Cubic> b = cubic_of(match, node->input(1), x, depth - 1);
  if (!a || !b) return std::nullopt;
  if (sum == nullptr) return product_of(*a, *b);
  std::ranges::transform(*a, *b, a->begin(), std::plus());
  return a;
}

}  // namespace

void fuse_tanh_gelu(Editor& editor, const Node& node) {
  constexpr double kLinear = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
  std::optional<HalfGate> gate = match_half_gate(editor, node, "Tanh");
  if (!gate) return;
  const DType dtype = editor[gate->x].dtype;
  const Cubic cubic = cubic_of(gate->match, gate->argument, gate->x, 6).value_or(Cubic{});
  if (cubic[0] != 0 || cubic[2] != 0 || !is_near(cubic[1], kLinear, dtype) ||
      !is_near(cubic[3] / cubic[1], 0.044715, dtype))
    return;
  gate->match.fuse(node_of("com.microsoft.FastGelu", {gate->x}));
}

}  // namespace kernelry::graph
