// gatherPieces(problem, maxBytes): the dispatches of gather.wgsl.jinja, each with tensors that fit a binding.
// Where the data's rows are split, each dispatch serves the indices that fall into its rows.
#include "core/text.h"
#include "gather/problem.h"
#include "package/functions.h"
#include "plan/gpu_storage.h"

namespace kernelry::gather {
namespace {

// The axes of the space that is cut.
enum Axis : uint8_t { kOuter, kTuple, kColumn, kRow, kDepth };

struct Operand {
  std::string name;
  Value tensor;
  Strides strides;
  DType dtype() const { return dtype_named(tensor["dtype"].as_string()); }
};

Value piece_of(const Problem& p, const Block& block, const std::array<Operand, 3>& operands) {
  const bool vectors = p.inner % 4 == 0 && block.shape[kColumn] % 4 == 0 && block.origin[kColumn] % 4 == 0 &&
                       size_of(operands[0].dtype()) < 8;
  const int64_t columns = block.shape[kColumn] / (vectors ? 4 : 1);
  Dict uniforms{{"total", block.shape[kOuter] * block.shape[kTuple] * columns},
                {"tuples", block.shape[kTuple]},
                {"columns", columns},
                {"first_row", block.origin[kRow]},
                {"rows", block.shape[kRow]},
                {"inner", p.inner / (vectors ? 4 : 1)}};
  for (size_t axis = 0; axis < p.sizes.rank(); ++axis) uniforms.emplace_back(formatted("size{}", axis), p.sizes[axis]);
  List bound{Dict{{"name", "fault"}}};
  for (const Operand& operand : operands) {
    const int64_t width = vectors && operand.name != "indices" ? 4 : 1;
    // Data without rows is empty, but the indices must still be read, to be refused.
    Shape read = block.shape;
    if (operand.name != "data") read[kRow] = 1;
    const Window used = window_of(block.origin, read, operand.strides);
    bound.push_back(operand_value(operand.name, operand.tensor["role"].as_string(), used, width));
    uniforms.emplace_back(operand.name + "_offset", used.offset / width);
    uniforms.emplace_back(operand.name + "_outer", operand.strides[kOuter] / width);
  }
  return Dict{{"operands", bound},
              {"uniforms", uniforms},
              {"depth", p.sizes.rank()},
              {"wide", operands[1].dtype() == DType::int64}};
}

Value gather_pieces(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  const List& inputs = arguments.scope->find("inputs").as_list();
  const int64_t depth = std::ssize(p.sizes);
  const Shape space{p.outer, p.count, p.inner, p.sizes.count(), depth};
  const std::array<Operand, 3> operands{{
      {"data", inputs.at(0), {space[kRow] * p.inner, 0, 1, p.inner, 0}},
      {"indices", inputs.at(1), {p.batched ? p.count * depth : 0, depth, 0, 0, 1}},
      {"y", arguments.scope->find("outputs").as_list().at(0), {p.count * p.inner, p.inner, 1, 0, 0}},
  }};
  Shape size = space;
  for (const Operand& operand : operands) {
    size = fitting_block(size, {&operand.strides, 1},
                         binding_elements(operand.dtype(), arguments[1].as_int(), arguments.scope->find("device")));
  }
  List pieces;
  for (const Block& block : blocks_of(space, size)) pieces.push_back(piece_of(p, block, operands));
  return pieces;
}

const ManifestFunction kGatherPieces("gatherPieces", gather_pieces);

}  // namespace
}  // namespace kernelry::gather
