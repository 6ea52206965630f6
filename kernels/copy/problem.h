// The copy family's problem: strided moves from inputs to outputs, each a map problem whose formula changes nothing.
// Where each output is one walk over the first input it is also a view, and a session moves nothing.
#pragma once

#include "kernelry/view.h"
#include "map/problem.h"

namespace kernelry::copy {

class Problem {
 public:
  explicit Problem(const jinja::Scope& scope) : port_(scope.find("outputPorts").as_list().at(0)) {}

  // Adds an output that is such a walk over `from`.
  Problem& add_view(const Shape& shape, const map::Walk& from);
  // Adds an output that moves must fill.
  void add_output(const Shape& shape) { shapes_.emplace_back(shape); }
  // Into the last output.
  void add_move(const Shape& shape, const map::Walk& from, const Strides& strides, int64_t offset);

  // "shapes", "moves" and "views".
  Value to_value() const;

 private:
  Value port_;
  List shapes_;
  List moves_;
  List views_;
};

}  // namespace kernelry::copy
