// An elementwise formula, compiled from a manifest's expression into steps that both back ends run.
#pragma once

#include "jinja/scope.h"

namespace kernelry::map {

struct Step {
  std::string op;                 // a primitive: see math.wgsl.jinja and math-inl.h
  std::vector<size_t> arguments;  // registers
};

// The registers are the inputs, then the constants, then each step's result. The last one is the output.
struct Formula {
  size_t inputs = 0;
  std::vector<double> constants;
  std::vector<Step> steps;

  Value to_value() const;
  static Formula from_value(const Value& value);
};

// `inputs` are the tensors that the text names by key or role. Whatever mentions none of them is evaluated in
// `scope` now, conditions included, so attributes become constants and choose between formulas.
Formula compile_formula(std::string_view text, const List& inputs, const jinja::Scope& scope);

}  // namespace kernelry::map
