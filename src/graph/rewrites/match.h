// Gathers the nodes of a pattern, from its last one backwards. A copy marks a point to go back to.
#pragma once

#include "graph/editor.h"

namespace kernelry::graph {

class Match {
 public:
  Match(Editor& editor, const Node& last) : editor_(&editor), parts_{&last} {}

  const Editor& editor() const { return *editor_; }

  // The value's producer, which joins the pattern, if it is that operator. Else null.
  const Node* take(ValueId value, std::string_view op);
  // A later node becomes the pattern's last.
  void extend(const Node& node) { parts_.insert(parts_.begin(), &node); }

  // Of a constant with one element. The pattern then holds only where that does not raise the rank.
  std::optional<double> scalar(ValueId value);
  // For a node, which may be null, with such a constant on either side: its other input, and the constant.
  std::optional<std::pair<ValueId, double>> with_scalar(const Node* node);
  // The other input if the constant is exactly `wanted`, else kAbsent.
  ValueId beside(const Node* node, double wanted);
  // Takes a Mul or a Div by such a constant, and gives its input and the factor.
  std::optional<std::pair<ValueId, double>> take_scaling(ValueId value);

  // The pattern holds only where that axis is the last. False if it never is.
  bool need_last_axis(int64_t axis);

  bool fuse(Node fused) const;

 private:
  Editor* editor_;
  std::vector<const Node*> parts_;
  size_t min_rank_ = 0;
  size_t max_rank_ = kMaxRank;
};

// 0.5 · x · (1 + f(argument)), with the factors in any order, which ends in `node`.
struct HalfGate {
  Match match;
  ValueId x;
  ValueId argument;
};
std::optional<HalfGate> match_half_gate(Editor& editor, const Node& node, std::string_view f);

// Whether `value` is `wanted` as far as constants of that type are commonly written.
bool is_near(double value, double wanted, DType dtype);

// Of a node with two inputs, the one that is not `value`.
inline ValueId other_input(const Node& node, ValueId value) { return node.input(node.input(0) == value ? 1 : 0); }

// The formula of x for an operator that a product can apply to its results; empty for any other.
std::string activation_of(const Editor& editor, const Node& node);

}  // namespace kernelry::graph
