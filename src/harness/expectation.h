// What a case's outputs should be. It comes from literal values or from a plain float64 computation that shares no
// code with the kernels.
#pragma once

#include <functional>

#include "harness/cases.h"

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
};

struct ReferenceCall {
  DType dtype;
  std::vector<std::optional<Doubles>> inputs;  // by port
  Value attrs;                                 // with the defaults
  Value spec;                                  // the case's "reference"
};

// A family defines one of these at namespace scope. Cases name it as {"reference": {"name": ...}}.
struct Reference {
  Reference(std::string_view name, std::function<Expected(const ReferenceCall&)> compute);
};

// For each output.
std::vector<Expected> expectations_of(const Case& one, const CaseCall& call, const Kernel& kernel);

// Describes the first element that is out of tolerance; empty if there is none.
std::string mismatch(const View& actual, const Expected& expected);

}  // namespace kernelry::harness
