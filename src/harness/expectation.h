// What a case's outputs should be. It comes from literal values or from a plain float64 computation that shares no
// code with the kernels.
#pragma once

#include <functional>

#include "harness/cases.h"
#include "jinja/scope.h"

namespace kernelry::harness {

struct Expected {
  Shape shape;
  std::vector<double> values;
  std::vector<double> tolerances;  // for float32 or float64; empty takes the case's "tolerance"
};

struct Doubles {
  std::string key;
  Shape shape;
  std::vector<double> values;  // dense

  // The element that broadcasts to `index` of a dense tensor of the shape `whole`.
  int64_t broadcast_place(const Shape& whole, int64_t index) const;
  double broadcast_at(const Shape& whole, int64_t index) const { return values[broadcast_place(whole, index)]; }
};

struct ReferenceCall {
  DType dtype;
  std::vector<std::optional<Doubles>> inputs;  // by port
  Value attrs;                                 // with the defaults
  Value spec;                                  // the case's "reference"

  bool has(size_t port) const { return port < inputs.size() && inputs[port]; }
  // Throws if it is absent.
  const Doubles& input(size_t port) const;
  // The tolerance of a sum of that many terms, for each unit of their magnitudes.
  double unit_of_sum(int64_t terms) const;
};

// For the formulas of cases, from the C library: exp, erf, tanh, sqrt and pi.
const jinja::Scope& math_scope();

// A family defines one of these at namespace scope. Cases name it as {"reference": {"name": ...}}.
// A "then" beside the name is a formula of the result `x`, for an activation that is no steeper than 1.2.
struct Reference {
  Reference(std::string_view name, std::function<Expected(const ReferenceCall&)> compute);
};

// For each output that the case names, in the operator's order.
std::vector<Expected> expectations_of(const Case& one, const CaseCall& call, const Kernel& kernel);

// Describes the first element that is out of tolerance; empty if there is none. It counts from `first`.
std::string mismatch(const View& actual, const Expected& expected, int64_t first = 0);

}  // namespace kernelry::harness
