// gemmIntegerPieces(problem, maxBytes): the dispatches of integer.wgsl.jinja, each with tensors that fit a binding.
// Sums of integers are exact in any order, so a later slab of k adds to the output.
#include "core/arithmetic.h"
#include "core/strided.h"
#include "gemm/gpu_access.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

constexpr int64_t kIntegerTile = 64;
// The shader loops once for each k.
constexpr int64_t kIntegerSlab = kMaxSlab / 8;

Value integer_piece(const Problem& p, const Block& block, const jinja::Scope& scope) {
  const bool first = block.origin[kK] == 0;
  const int64_t tiles_n = ceil_div(block.shape[kN], kIntegerTile);
  const int64_t tiles = ceil_div(block.shape[kM], kIntegerTile) * tiles_n;
  const int64_t matrices = axes_of(block.shape, kBatch, block.shape.rank()).count();
  Pass pass;
  pass.uniforms = {{"m", block.shape[kM]}, {"n", block.shape[kN]}, {"k", block.shape[kK]}, {"tiles_n", tiles_n},
                   {"tiles", tiles},       {"matrices", matrices}, {"adds", first ? 0 : 1}};
  for (const auto& [name, factor] : {std::pair("alpha", p.alpha), {"beta", p.has_c && first ? p.beta : 0}}) {
    const auto whole = static_cast<uint64_t>(static_cast<int64_t>(factor));
    pass.uniforms.emplace_back(name, static_cast<uint32_t>(whole));
    pass.uniforms.emplace_back(formatted("{}_high", name), static_cast<uint32_t>(whole >> 32));
  }
  pass.add_factor("a", input_at(scope, 0), p.a, block, kM, "m", 1);
  pass.add_factor("b", input_at(scope, 1), p.b, block, kN, "n", 1);
  if (p.has_c) pass.add_rows("c", input_at(scope, 2), p.c, block, "n", false);
  pass.add_rows("y", scope.find("outputs").as_list().at(0), p.y, block, "n", false);
  return std::move(pass).to_value(tiles * matrices);
}

Value integer_pieces(const jinja::Arguments& arguments) {
  const Problem p = Problem::from_value(arguments[0]);
  Shape size = p.space();
  size[kK] = std::clamp<int64_t>(p.k, 1, kIntegerSlab);
  size = fitting_block(size, std::array{p.a, p.b, p.c, p.y},
                       binding_elements(p.dtype, arguments[1].as_int(), arguments.scope->find("device")));
  List pieces;
  for (const Block& block : blocks_of(p.space(), size)) pieces.push_back(integer_piece(p, block, *arguments.scope));
  return pieces;
}

const ManifestFunction kIntegerPieces("gemmIntegerPieces", integer_pieces);

}  // namespace
}  // namespace kernelry::gemm
