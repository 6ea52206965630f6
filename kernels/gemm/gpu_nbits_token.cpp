// The products of one token with up to three `sides` of weights, in one dispatch of nbits_matvec.wgsl.jinja. A side
// gives its "n" and the "prefix" of its roles B, scales and bias. Only a single one may have zero points.
// nbitsTokenProblem(sides): the problem of one product as wide as all, or none if the call does not suit the dispatch.
// nbitsTokenPiece(problem, sides, tile): that dispatch.
#include <bit>

#include "core/text.h"
#include "gemm/gpu_nbits.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

Value of_side(const Value& tensors, const Value& side, const char* role) {
  return tensors[side["prefix"].as_string() + role];
}

bool has_sums(const jinja::Scope& scope) { return scope.find("present")["input_skip_bias_sum"].truthy(); }

Value token_problem(const jinja::Arguments& a) {
  // No load of weights may reach past the row's end, and none takes more than this.
  constexpr int64_t kDeepest = 64;
  const Value& tensors = a.scope->find("tensors");
  const Value& device = a.scope->find("device");
  const Value& shape = tensors["A"]["shape"];
  const bool skips = tensors["skip"].is_defined();
  int64_t buffers = std::ssize(a.scope->find("outputs").as_list()) - (has_sums(*a.scope) ? 0 : 1);
  for (const Value& input : a.scope->find("inputs").as_list()) buffers += input.truthy() ? 1 : 0;
  if (buffers > device["limits"]["maxStorageBuffersPerShaderStage"].as_int()) return nullptr;
  if (skips && tensors["skip"]["shape"] != shape) return nullptr;
  NBitsProblem p;
  int64_t columns = 0;
  for (const Value& side : a[0].as_list()) {
    Dict own{{"A", merged(tensors["A"], Dict{{"dtype", of_side(tensors, side, "scales")["dtype"]}})}};
    for (const char* role : {"B", "scales", "zero_points", "bias"})
      own.emplace_back(role, of_side(tensors, side, role));
    p = NBitsProblem::from_value(nbits_problem(own, merged(a.scope->find("attrs"), Dict{{"N", side["n"]}})));
    const Problem& one = p.product;
    if (one.m != 1 || one.n == 0 || one.k == 0 || one.k % std::min(p.block_size, kDeepest) != 0) return nullptr;
    if (fitting_quantized_block(p, INT32_MAX, device) != one.space()) return nullptr;
    columns += one.n;
  }
  p.product.n = columns;
  return p.to_value();
}

Value token_piece(const jinja::Arguments& a) {
  const NBitsProblem p = NBitsProblem::from_value(a[0]);
  const List& sides = a[1].as_list();
  const Value& tile = a[2];
  const Value& tensors = a.scope->find("tensors");
  const List& outputs = a.scope->find("outputs").as_list();
  const bool apart = sides.size() > 2;
  const bool sums = has_sums(*a.scope);
  Pass pass;
  const auto bind = [&](const std::string& name, const Value& tensor, const Value& width) {
    if (tensor.is_defined())
      pass.operands.emplace_back(Dict{{"name", name}, {"semantic", tensor["role"]}, {"width", width}});
  };
  bind("a", tensors["A"], 4);
  bind("skip", tensors["skip"], 4);
  bind("gains", tensors["norm_scale"], 4);
  if (sums) bind("sums", outputs.back(), 4);
  int64_t tiles = 0;
  List biased;
  for (size_t i = 0; i < sides.size(); ++i) {
    const auto named = [&](const char* name) { return formatted("{}{}", name, i); };
    if (sides.size() > 1) {
      bind(named("b"), of_side(tensors, sides[i], "B"), tile["words"]);
      bind(named("scales"), of_side(tensors, sides[i], "scales"), 1);
    }
    bind(named("bias"), of_side(tensors, sides[i], "bias"), 1);
    biased.emplace_back(of_side(tensors, sides[i], "bias").is_defined());
    if (i > 0 && !apart) continue;
    const int64_t columns = apart ? sides[i]["n"].as_int() : p.product.n;
    bind(named("y"), outputs.at(i), 1);
    pass.uniforms.insert(pass.uniforms.end(), {{named("n"), columns}, {named("first"), tiles * tile["n"].as_int()}});
    tiles += ceil_div(columns, tile["n"].as_int());
  }
  pass.uniforms.insert(
      pass.uniforms.end(),
      {{"m", 1}, {"k", p.product.k}, {"tiles", tiles}, {"epsilon", a.scope->find("attrs")["epsilon"]}});
  if (sides.size() == 1) {
    add_quantized_factor(pass, p, {Shape::filled(p.product.space().rank(), 0), p.product.space()}, tile, *a.scope);
  } else {
    pass.uniforms.insert(pass.uniforms.end(), {{"b_column", p.column_bytes() / 4 / tile["words"].as_int()},
                                               {"blocks", p.blocks()},
                                               {"block_shift", std::countr_zero(static_cast<uint64_t>(p.block_size))}});
    pass.facts.emplace_back("b", Dict{{"bits", p.bits}, {"zeroPoints", "none"}, {"sided", true}});
  }
  pass.facts.emplace_back("token", Dict{{"biased", biased}});
  return std::move(pass).to_value(tiles + (sums ? 1 : 0));
}

const std::array kTokenFunctions{ManifestFunction("nbitsTokenProblem", token_problem),
                                 ManifestFunction("nbitsTokenPiece", token_piece)};

}  // namespace
}  // namespace kernelry::gemm
