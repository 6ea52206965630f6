// nbitsSidesProblem(tensors, attrs): the problem of one MatMulNBits as wide as all sides, with those of the "sides",
// and whether a GPU "fitsOneDispatch". nbitsSidesPiece(problem, tile): that dispatch, of nbits_matvec.wgsl.jinja.
#include <bit>

#include "core/text.h"
#include "gemm/gpu_nbits.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

Value tensor_of_side(const Value& tensors, std::string_view name, size_t side) {
  return tensors[formatted("{}{}", name, side)];
}

Value sides_problem(const jinja::Arguments& a) {
  const Value& tensors = a[0];
  const List& widths = a[1]["N"].as_list();
  const size_t count = tensors["B2"].is_defined() ? 3 : 2;
  if (widths.size() != count) refuse("N has {} sizes, but there are {} sides", widths.size(), count);
  if (tensors["scales2"].is_defined() != (count == 3) || (count == 2 && tensors["bias2"].is_defined()))
    refuse("a third side needs both B2 and scales2");
  const Value& device = a.scope->find("device");
  bool fits = device["kind"] == "webgpu";
  int64_t buffers = 1;
  int64_t columns = 0;
  List sides;
  for (size_t i = 0; i < count; ++i) {
    Dict own{{"A", tensors["A"]}};
    for (const char* name : {"B", "scales", "bias"}) own.emplace_back(name, tensor_of_side(tensors, name, i));
    sides.push_back(nbits_problem(own, merged(a[1], Dict{{"N", widths[i]}})));
    const NBitsProblem side = NBitsProblem::from_value(sides.back());
    const Problem& p = side.product;
    buffers += p.has_c ? 4 : 3;
    columns = checked_add(columns, p.n);
    fits = fits && p.n > 0 && p.k > 0 && fitting_quantized_block(side, INT32_MAX, device) == p.space();
  }
  NBitsProblem whole = NBitsProblem::from_value(sides[0]);
  whole.product.n = columns;
  fits = fits && buffers <= device["limits"]["maxStorageBuffersPerShaderStage"].as_int();
  return merged(whole.to_value(), Dict{{"sides", sides}, {"fitsOneDispatch", fits}});
}

Value sides_piece(const jinja::Arguments& a) {
  const NBitsProblem p = NBitsProblem::from_value(a[0]);
  const Value& tile = a[1];
  const Value& tensors = a.scope->find("tensors");
  const int64_t words = tile["words"].as_int();
  Pass pass;
  const Block rows{Shape::filled(p.product.space().rank(), 0), p.product.space()};
  pass.add_factor("a", input_at(*a.scope, 0), p.product.a, rows, kM, "m",
                  widest_load(tile["widthA"], p.product.dtype, *a.scope));
  const auto bind = [&](std::string_view name, size_t side, const Value& tensor, int64_t width) {
    const std::string own = formatted("{}{}", name, side);
    if (tensor.is_defined())
      pass.operands.emplace_back(Dict{{"name", own}, {"semantic", tensor["role"]}, {"width", width}});
  };
  List sides;
  int64_t tiles_n = 0;
  for (const Value& side : a[0]["sides"].as_list()) {
    const size_t i = sides.size();
    const Value bias = tensor_of_side(tensors, "bias", i);
    bind("b", i, tensor_of_side(tensors, "B", i), words);
    bind("scales", i, tensor_of_side(tensors, "scales", i), 1);
    bind("bias", i, bias, 1);
    bind("y", i, a.scope->find("outputs").as_list().at(i), 1);
    pass.uniforms.insert(pass.uniforms.end(),
                         {{formatted("n{}", i), side["n"]}, {formatted("first{}", i), tiles_n * tile["n"].as_int()}});
    tiles_n += ceil_div(side["n"].as_int(), tile["n"].as_int());
    sides.emplace_back(Dict{{"biased", bias.is_defined()}});
  }
  const int64_t tiles = ceil_div(p.product.m, tile["m"].as_int()) * tiles_n;
  pass.uniforms.insert(pass.uniforms.end(), {{"m", p.product.m},
                                             {"k", p.product.k},
                                             {"tiles", tiles},
                                             {"tiles_n", tiles_n},
                                             {"b_column", p.column_bytes() / 4 / words},
                                             {"blocks", p.blocks()},
                                             {"block_shift", std::countr_zero(static_cast<uint64_t>(p.block_size))}});
  pass.facts.insert(pass.facts.end(),
                    {{"sides", sides}, {"b", Dict{{"bits", p.bits}, {"zeroPoints", "none"}, {"sided", true}}}});
  return std::move(pass).to_value(tiles);
}

const std::array kSidesFunctions{ManifestFunction("nbitsSidesProblem", sides_problem),
                                 ManifestFunction("nbitsSidesPiece", sides_piece)};

}  // namespace
}  // namespace kernelry::gemm
