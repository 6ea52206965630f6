// mapPieces(problems, maxBytes): the dispatches of map.wgsl.jinja, each with tensors that fit a binding.
#include "core/arithmetic.h"
#include "core/json.h"
#include "core/types.h"
#include "map/formula_steps.h"
#include "map/gpu_formula.h"
#include "map/problem.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"
#include "plan/resources.h"

namespace kernelry::map {
namespace {

// How the shader reaches four neighbours along the last axis.
std::string_view access_of(const Walk& walk, const Window& window, bool vectors) {
  if (walk.port == Walk::kCounter) return "counter";
  const Strides& strides = walk.strides;
  if (strides.back() == 0) return "repeat";
  bool aligned = vectors && strides.back() == 1 && window.offset % 4 == 0 && size_of(walk.dtype) < 8;
  for (size_t axis = 0; axis + 1 < strides.rank(); ++axis) aligned = aligned && strides[axis] % 4 == 0;
  return aligned ? "vector" : "gather";
}

// The last of `walks` is the output.
Value piece_of(const Formula& formula, const Block& block, const std::vector<Walk>& walks, const Value& device) {
  Shape quads = block.shape;
  quads.back() = ceil_div(quads.back(), 4);
  // All quads before this one lie wholly inside their rows.
  const int64_t whole = block.shape.back() % 4 == 0 ? quads.count() : quads.back() - 1;
  Dict uniforms{{"quads", quads.count()}, {"whole_quads", whole}, {"columns", block.shape.back()}};
  // Each run fills in the first two words, if the manifest's `random` holds.
  if (uses(formula, "uniform")) uniforms.insert(uniforms.begin(), {{"entropy", 0}, {"entropy_high", 0}});
  for (size_t axis = 1; axis < quads.rank(); ++axis) uniforms.emplace_back(formatted("size{}", axis), quads[axis]);
  // Rows with integers among them are masks, as long as a sequence, and one shader should serve every length,
  // unless the call is large.
  const bool vectors =
      quads.rank() == 1 || quads.count() >= 1 << 20 || std::ranges::all_of(walks, is_float, &Walk::dtype);
  List operands;
  List tensors;
  for (const Walk& walk : walks) {
    const std::string name = &walk == &walks.back() ? "y" : formatted("x{}", tensors.size());
    const Window window = window_of(block.origin, block.shape, walk.strides, walk.offset);
    const std::string_view access = access_of(walk, window, vectors);
    const int64_t width = access == "vector" ? 4 : 1;
    if (access != "counter") {
      operands.push_back(merged(operand_value(name, walk.role, window, width), Dict{{"write", name == "y"}}));
    }
    tensors.emplace_back(Dict{{"name", name},
                              {"access", access},
                              {"dtype", name_of(walk.dtype)},
                              {"scalar", wgsl_scalar(stored_dtype(walk.dtype, device))}});
    uniforms.emplace_back(name + "_offset", access == "counter" ? window.start + window.offset : window.offset / width);
    for (size_t axis = 0; axis < quads.rank(); ++axis) {
      uniforms.emplace_back(formatted("{}_stride{}", name, axis), static_cast<uint32_t>(walk.strides[axis] / width));
    }
  }
  add_constants(uniforms, formula);
  return Dict{{"operands", operands},
              {"uniforms", uniforms},
              {"tensors", tensors},
              {"rank", quads.rank()},
              {"code", formula.to_value()["code"]}};
}

Value map_pieces(const jinja::Arguments& arguments) {
  const Value& device = arguments.scope->find("device");
  List pieces;
  for (const Value& listed : arguments[0].as_list()) {
    const Problem problem = Problem::from_value(listed);
    std::vector<Walk> walks = problem.inputs;
    walks.push_back(problem.output);
    Shape size = problem.shape;
    if (size.count() == 0) continue;
    for (const Walk& walk : walks) {
      if (walk.port == Walk::kCounter) continue;
      size = fitting_block(size, {&walk.strides, 1}, binding_elements(walk.dtype, arguments[1].as_int(), device));
    }
    for (const Block& block : blocks_of(problem.shape, size))
      pieces.push_back(piece_of(problem.formula, block, walks, device));
  }
  return pieces;
}

const ManifestFunction kMapPieces("mapPieces", map_pieces);

}  // namespace
}  // namespace kernelry::map
