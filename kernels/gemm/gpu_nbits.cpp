#include "gemm/gpu_nbits.h"

#include <bit>
#include <numeric>

#include "core/text.h"
#include "package/bind.h"

namespace kernelry::gemm {
namespace {

// A turn of these shaders' loops takes at least four numbers, since they lie packed.
constexpr int64_t kMaxQuantizedK = 4 * kMaxSlab;

// The run of `count` elements from `first` on.
Window run_window(int64_t first, int64_t count) { return window_of({0}, {count}, {1}, first); }

void add_zero_points(Pass& pass, const NBitsProblem& p, int64_t first, int64_t columns) {
  const bool packed = p.zero_points == ZeroPoints::packed;
  const int64_t per_element = p.zero_points == ZeroPoints::typed ? 1 : 32 / p.bits;
  const int64_t per_column = packed ? p.packed_zero_bytes() * 8 / p.bits : p.blocks();
  const int64_t skipped = first * per_column % per_element;
  const Window window =
      run_window(first * per_column / per_element, ceil_div(skipped + columns * per_column, per_element));
  pass.operands.push_back(operand_value("zero_points", "zero_points", window, 1));
  pass.uniforms.insert(pass.uniforms.end(), {{"zero_points_offset", window.offset * per_element + skipped},
                                             {"zero_points_column", per_column}});
}

void bind_rounded(Pass& pass, std::string_view name, int64_t groups, bool write) {
  for (const Value& operand : {operand_value(name, "rounded", {0, groups * kRoundedGroup / 4, 0}, 4),
                               operand_value("steps", "steps", {0, groups, 0}, 1)}) {
    pass.operands.push_back(merged(operand, Dict{{"write", write}}));
  }
}

}  // namespace

Shape fitting_quantized_block(const NBitsProblem& p, int64_t max_bytes, const Value& device) {
  const Problem& product = p.product;
  if (product.k > kMaxQuantizedK) refuse("K is {}, but on WebGPU it can be at most {}", product.k, kMaxQuantizedK);
  // How many of that size fit. If not even one does, binding it says which limit is in the way.
  const auto fitting = [&](DType dtype, int64_t size) {
    const int64_t room = binding_elements(dtype, max_bytes, device) - kGpuAlignment;
    return std::max<int64_t>(room / std::max<int64_t>(size, 1), 1);
  };
  const int64_t rows = fitting(product.dtype, std::max(product.k, product.n));
  const int64_t columns = std::min(fitting(DType::uint32, p.column_bytes() / 4), fitting(product.dtype, p.blocks()));
  // Equal parts, and whole tiles where they can be.
  const auto share = [](int64_t size, int64_t most) {
    if (size <= most) return size;
    const int64_t unit = most >= 1024 ? 128 : (most >= 4 ? 4 : 1);
    return round_up(ceil_div(size, ceil_div(size, most / unit * unit)), unit);
  };
  return {share(product.m, rows), share(product.n, columns), std::max<int64_t>(product.k, 1)};
}

void add_quantized_factor(Pass& pass, const NBitsProblem& p, const Block& block, const Value& tile,
                          const jinja::Scope& scope) {
  const int64_t first = block.origin[kN];
  const int64_t columns = block.shape[kN];
  const int64_t unit = tile["rounded"].truthy() ? kRoundedGroup : (tile["fragment"].is_defined() ? 8 : 1);
  const int64_t words = merged(std::clamp<int64_t>(unit * p.bits / 32, 1, 4), tile["words"]).as_int();
  const int64_t column_words = p.column_bytes() / 4;
  const Window numbers = run_window(first * column_words, columns * column_words);
  const Window scales = run_window(first * p.blocks(), columns * p.blocks());
  pass.operands.push_back(operand_value("b", "B", numbers, words));
  pass.operands.push_back(
      operand_value("scales", input_at(scope, NBitsProblem::kScales)["role"].as_string(), scales, 1));
  pass.uniforms.insert(pass.uniforms.end(), {{"b_offset", numbers.offset / words},
                                             {"b_column", column_words / words},
                                             {"scales_offset", scales.offset},
                                             {"blocks", p.blocks()},
                                             {"block_shift", std::countr_zero(static_cast<uint64_t>(p.block_size))}});
  if (p.zero_points != ZeroPoints::none) add_zero_points(pass, p, first, columns);
  // A tile's unit lies in one word, and starts a multiple of its width before the end of k.
  const int64_t width = std::gcd(std::gcd(p.product.k, tile["k"].as_int()), std::min<int64_t>(32 / p.bits, 8));
  const Value format = p.to_value();
  pass.facts.emplace_back("b", Dict{{"name", "b"},
                                    {"alongK", true},
                                    {"aligned", true},
                                    {"width", width},
                                    {"bits", p.bits},
                                    {"zeroPoints", format["zeroPoints"]},
                                    {"codebook", format["codebook"]}});
}

int64_t rounded_groups(const Problem& p, const Shape& block) { return block[kM] * ceil_div(p.k, kRoundedGroup); }

Value rounding_pass(const Problem& p, const Block& rows, const jinja::Scope& scope) {
  Block block = rows;
  block.shape[kK] = p.k;
  const int64_t groups = rounded_groups(p, block.shape);
  Pass pass;
  pass.uniforms = {{"m", block.shape[kM]}, {"k", p.k}, {"items", groups}};
  pass.add_factor("a", input_at(scope, 0), p.a, block, kM, "m");
  bind_rounded(pass, "rounded", groups, true);
  return std::move(pass).to_value(0);
}

void add_rounded_factor(Pass& pass, const Problem& p, const Block& block) {
  bind_rounded(pass, "a", rounded_groups(p, block.shape), false);
  pass.uniforms.emplace_back("k_groups", ceil_div(p.k, kRoundedGroup));
}

}  // namespace kernelry::gemm
