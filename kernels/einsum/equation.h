// Einsum's equation, read against its operands' shapes.
#pragma once

#include <array>

#include "kernelry/value.h"

namespace kernelry::einsum {

// Each axis has a label: its letter, or a digit if an ellipsis stands for it.
struct Equation {
  // Of an operand's axis of size 1, which counts for nothing whether it broadcasts or not.
  static constexpr char kUnit = '_';

  // `operands` are elements of the expression name `inputs`. Refuses a text that does not fit them.
  Equation(const List& operands, const std::string& text);

  int64_t size(char label) const { return sizes.at(static_cast<size_t>(label)); }
  Shape shape(std::string_view labels) const;

  std::vector<std::string> inputs;
  std::string output;
  std::array<int64_t, 128> sizes{};
};

}  // namespace kernelry::einsum
