// mapPieces(problem, inputs, maxBytes): the dispatches of map.wgsl.jinja, each with tensors that fit a binding.
#include "core/arithmetic.h"
#include "map/problem.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::map {
namespace {

// How the shader reaches four neighbours along the last axis.
std::string_view access_of(const Shape& shape, const Strides& strides, const Window& window) {
  if (strides.back() == 0) return "repeat";
  bool aligned = strides.back() == 1 && window.offset % 4 == 0;
  for (size_t axis = 0; axis + 1 < shape.rank(); ++axis) aligned = aligned && strides[axis] % 4 == 0;
  return aligned ? "vector" : "gather";
}

// The last of `strides` and `semantics` is the output's.
Value piece_of(const Problem& problem, const Block& block, const std::vector<Strides>& strides, const List& semantics) {
  Shape quads = block.shape;
  quads.back() = ceil_div(quads.back(), 4);
  // All quads before this one lie wholly inside their rows.
  const int64_t whole = block.shape.back() % 4 == 0 ? quads.count() : quads.back() - 1;
  Dict uniforms{{"quads", quads.count()}, {"whole_quads", whole}, {"columns", block.shape.back()}};
  for (size_t axis = 1; axis < quads.rank(); ++axis) uniforms.emplace_back(formatted("size{}", axis), quads[axis]);
  List operands;
  List tensors;
  for (size_t i = 0; i < strides.size(); ++i) {
    const std::string name = i + 1 == strides.size() ? "y" : formatted("x{}", i);
    const Window window = window_of(block.origin, block.shape, strides[i]);
    const std::string_view access = access_of(block.shape, strides[i], window);
    const int64_t width = access == "vector" ? 4 : 1;
    operands.push_back(operand_value(name, semantics[i].as_string(), window, width));
    tensors.emplace_back(Dict{{"name", name}, {"access", access}});
    uniforms.emplace_back(name + "_offset", window.offset / width);
    for (size_t axis = 0; axis < quads.rank(); ++axis) {
      uniforms.emplace_back(formatted("{}_stride{}", name, axis), strides[i][axis] / width);
    }
  }
  const std::vector<double>& constants = problem.formula.constants;
  for (size_t i = 0; i < constants.size(); ++i) uniforms.emplace_back(formatted("constant{}", i), constants[i]);
  return Dict{{"operands", operands}, {"uniforms", uniforms}, {"tensors", tensors}};
}

Value map_pieces(const jinja::Arguments& arguments) {
  const Problem problem = Problem::from_value(arguments[0]);
  std::vector<Strides> strides = problem.strides;
  strides.push_back(dense_strides(problem.shape));
  List semantics;
  for (const Value& input : arguments[1].as_list()) semantics.push_back(input["role"]);
  semantics.push_back(arguments.scope->find("outputs").as_list().at(0)["role"]);
  const int64_t room = binding_elements(problem.dtype, arguments[2].as_int(), arguments.scope->find("device"));
  List pieces;
  for (const Block& block : blocks_of(problem.shape, fitting_block(problem.shape, strides, room))) {
    pieces.push_back(piece_of(problem, block, strides, semantics));
  }
  return pieces;
}

const ManifestFunction kMapPieces("mapPieces", map_pieces);

}  // namespace
}  // namespace kernelry::map
