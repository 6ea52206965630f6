#include "graph/rewrites/match.h"

#include <cmath>

namespace kernelry::graph {

const Node* Match::take(ValueId value, std::string_view op) {
  const Node* node = editor_->producer(value, op);
  if (node != nullptr && std::ranges::count(parts_, node) == 0) parts_.push_back(node);
  return node;
}

std::optional<double> Match::scalar(ValueId value) {
  const std::optional<double> number = editor_->scalar(value);
  if (number) min_rank_ = std::max(min_rank_, (*editor_)[value].constant.shape().rank());
  return number;
}

std::optional<std::pair<ValueId, double>> Match::with_scalar(const Node* node) {
  for (size_t side = 0; node != nullptr && side < 2; ++side) {
    if (const std::optional<double> number = scalar(node->input(1 - side)))
      return std::pair(node->input(side), *number);
  }
  return std::nullopt;
}

ValueId Match::beside(const Node* node, double wanted) {
  const auto found = with_scalar(node);
  return found && found->second == wanted ? found->first : kAbsent;
}

std::optional<std::pair<ValueId, double>> Match::take_scaling(ValueId value) {
  Match trial = *this;
  std::optional<std::pair<ValueId, double>> found = trial.with_scalar(trial.take(value, "Mul"));
  if (const Node* division = trial.take(value, "Div")) {
    if (const std::optional<double> divisor = trial.scalar(division->input(1)))
      found = {division->input(0), 1 / *divisor};
  }
  if (!found || !std::isnormal(static_cast<float>(found->second))) return std::nullopt;
  *this = std::move(trial);
  return found;
}

bool Match::need_last_axis(int64_t axis) {
  if (axis < 0) return axis == -1;
  min_rank_ = std::max(min_rank_, static_cast<size_t>(axis) + 1);
  max_rank_ = std::min(max_rank_, static_cast<size_t>(axis) + 1);
  return min_rank_ <= max_rank_;
}

bool Match::fuse(Node fused) const {
  fused.min_rank = std::max(fused.min_rank, min_rank_);
  fused.max_rank = std::min(fused.max_rank, max_rank_);
  return editor_->fuse(parts_, std::move(fused));
}

std::optional<HalfGate> match_half_gate(Editor& editor, const Node& node, std::string_view f) {
  if (!is_op(node, "Mul")) return std::nullopt;
  for (size_t side = 0; side < 2; ++side) {
    Match outer(editor, node);
    const Node* inner = outer.take(node.input(side), "Mul");
    if (inner == nullptr) continue;
    std::array factors{inner->input(0), inner->input(1), node.input(1 - side)};
    std::ranges::sort(factors);
    do {
      Match match = outer;
      if (match.scalar(factors[0]) != 0.5) continue;
      const Node* gate = match.take(match.beside(match.take(factors[1], "Add"), 1), f);
      if (gate != nullptr) return HalfGate{match, factors[2], gate->input(0)};
    } while (std::ranges::next_permutation(factors).found);
  }
  return std::nullopt;
}

bool is_near(double value, double wanted, DType dtype) {
  const double sixteen_bits = dtype == DType::float16 ? 0x1p-10 : 0x1p-7;
  const double tolerance = size_of(dtype) == 2 ? sixteen_bits : (dtype == DType::float32 ? 3e-6 : 1e-14);
  return std::fabs(value - wanted) <= tolerance * std::fabs(wanted);
}

}  // namespace kernelry::graph
