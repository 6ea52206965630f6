// An elementwise formula, compiled from a manifest's expression into steps that both back ends run.
#pragma once

#include <optional>

#include "jinja/scope.h"
#include "kernelry/dtype.h"

namespace kernelry::map {

// A register holds reals, or else 64-bit integers, which stand for the narrower ones and for bool too.
struct Step {
  std::string op;                 // a primitive: see math.wgsl.jinja and the CPU's loops
  std::vector<size_t> arguments;  // registers
};

// The registers are the inputs, then the constants, then each step's result. The last one is the output.
struct Formula {
  size_t inputs = 0;  // the tensors, then the counters
  List constants;
  std::vector<Step> steps;
  // For each index() in the text: the axis that it counts along, or none for the row-major index.
  std::vector<std::optional<int64_t>> counters = {};

  Value to_value() const;  // without the counters
  static Formula from_value(const Value& value);
  static std::optional<Formula> optional_from(const Value& value) {
    return value.is_defined() ? std::optional(from_value(value)) : std::nullopt;
  }
};

// `inputs` are the tensors that the text names by key or role. Whatever mentions none of them is evaluated in
// `scope` now, conditions included, so attributes become constants and choose between formulas.
Formula compile_formula(std::string_view text, const List& inputs, DType output, const jinja::Scope& scope);

// A formula of the one real `x`, which other families apply to their results; none for an empty text.
std::optional<Formula> compile_activation(const std::string& text);

}  // namespace kernelry::map
