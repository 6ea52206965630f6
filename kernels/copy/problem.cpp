#include "copy/problem.h"

#include "core/strided.h"
#include "core/types.h"

namespace kernelry::copy {

Problem& Problem::add_view(const Shape& shape, const map::Walk& from) {
  add_output(shape);
  // An empty tensor lies nowhere.
  const bool empty = shape.count() == 0;
  views_.emplace_back(
      Dict{{"strides", empty ? dense_strides(shape) : from.strides}, {"offset", empty ? 0 : from.offset}});
  add_move(shape, from, dense_strides(shape), 0);
  return *this;
}

void Problem::add_move(const Shape& shape, const map::Walk& from, const Strides& strides, int64_t offset) {
  if (shape.count() == 0) return;
  const int64_t port = std::ssize(shapes_) - 1;
  const std::string role = port_["role"].as_string() + (port_["variadic"].truthy() ? std::to_string(port) : "");
  map::Problem move{shape,
                    {from},
                    map::Walk{port, role, from.dtype, strides, offset},
                    map::Formula{1, {}, {{is_float(from.dtype) ? "identity" : "identity_int", {0}}}}};
  move.simplify();
  moves_.push_back(move.to_value());
}

Value Problem::to_value() const { return Dict{{"shapes", shapes_}, {"moves", moves_}, {"views", views_}}; }

}  // namespace kernelry::copy
