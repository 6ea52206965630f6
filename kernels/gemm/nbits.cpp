// nbitsProblem(tensors, attrs): checks a call of MatMulNBits and lowers it, with the "outputShape".
#include "gemm/nbits.h"

#include <algorithm>
#include <array>
#include <bit>

#include "core/json.h"
#include "core/strided.h"
#include "package/bind.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

constexpr std::array<std::string_view, 4> kZeroPointNames{"none", "packed", "typed", "shared"};
constexpr int64_t kMaxBlockSize = int64_t{1} << 30;

// Exporters write a table with a row for each column of b flat, as a matrix, or with a last axis of 1.
void check_block_table(const Value& tensor, int64_t n, int64_t width, const std::string& cause) {
  const Shape shape = tensor["shape"].as_shape();
  if (shape == Shape{n, width} || shape == Shape{n, width, 1} || shape == Shape{checked_multiply(n, width)}) return;
  refuse("{} is {}, but {} make it {}, which may be flat", tensor["key"].as_string(), to_string(shape), cause,
         to_string(Shape{n, width}));
}

void check_nbits_tensors(const NBitsProblem& p, const Value& tensors) {
  const int64_t n = p.product.n;
  const std::string cause =
      formatted("N = {}, K = {}, block_size = {} and bits = {}", n, p.product.k, p.block_size, p.bits);
  const Shape b{n, p.blocks(), p.block_size / 8 * p.bits};
  if (tensors["B"]["shape"].as_shape() != b)
    refuse("B is {}, but {} make it {}", to_json(tensors["B"]["shape"]), cause, to_string(b));
  check_block_table(tensors["scales"], n, p.blocks(), cause);
  if (p.zero_points != ZeroPoints::none) {
    const Value& zeros = tensors["zero_points"];
    const bool packed = p.zero_points == ZeroPoints::packed;
    if (!packed && zeros["dtype"] != tensors["A"]["dtype"])
      refuse("zero_points is {}, but must be uint8, or {} like A", zeros["dtype"].as_string(),
             name_of(p.product.dtype));
    check_block_table(zeros, n, packed ? p.packed_zero_bytes() : p.blocks(), cause);
  }
  if (p.product.has_c && tensors["bias"]["shape"].as_shape() != Shape{n})
    refuse("bias is {}, but N = {} makes it [{}]", to_json(tensors["bias"]["shape"]), n, n);
}

const ManifestFunction kNBitsProblem("nbitsProblem",
                                     [](const jinja::Arguments& a) { return nbits_problem(a[0], a[1]); });

}  // namespace

Value nbits_problem(const Value& tensors, const Value& attrs) {
  if (tensors["g_idx"].is_defined()) refuse("g_idx is deprecated, and not supported");
  NBitsProblem p;
  p.bits = checked_bits(attrs["bits"]);
  p.block_size = checked_block_size(attrs["block_size"]);
  p.accuracy_level = attrs["accuracy_level"].as_int();
  if (const Value& zeros = tensors["zero_points"]; zeros.is_defined())
    p.zero_points = zeros["dtype"] == "uint8" ? ZeroPoints::packed : ZeroPoints::typed;

  const Layout a = layout_of(tensors["A"]);
  Problem& product = p.product;
  product.dtype = a.dtype;
  product.k = attrs["K"].as_int();
  product.n = attrs["N"].as_int();
  product.has_c = tensors["bias"].is_defined();
  if (product.n < 0) refuse("N is {}, but must not be negative", product.n);
  if (a.shape.rank() == 0 || a.shape.back() != product.k)
    refuse("A is {}, but its last size must be K = {}", to_string(a.shape), product.k);
  check_nbits_tensors(p, tensors);

  const Shape rows = axes_of(a.shape, 0, a.shape.rank() - 1);
  product.m = rows.count();
  p.lay_out(checked_multiply(p.blocks(), p.block_size));
  return merged(p.to_value(), Dict{{"outputShape", joined(rows, {product.n})}});
}

int64_t checked_bits(const Value& bits) {
  const int64_t count = bits.as_int();
  if (count != 2 && count != 4 && count != 8) refuse("bits is {}, but must be 2, 4 or 8", count);
  return count;
}

int64_t checked_block_size(const Value& block_size) {
  const int64_t size = block_size.as_int();
  if (size < 16 || size > kMaxBlockSize || !std::has_single_bit(static_cast<uint64_t>(size)))
    refuse("block_size is {}, but must be a power of two from 16 to 2^30", size);
  return size;
}

void NBitsProblem::lay_out(int64_t column_numbers) {
  product.a = {product.k, 0, 1};
  product.b = {0, column_numbers, 1};
  product.c = {0, product.has_c ? 1 : 0, 0};
  product.r = {0, 0, 0};
  product.y = {product.n, 1, 0};
}

Value NBitsProblem::to_value() const {
  return merged(product.to_value(), Dict{{"bits", bits},
                                         {"blockSize", block_size},
                                         {"blocks", blocks()},
                                         {"zeroPoints", kZeroPointNames.at(static_cast<size_t>(zero_points))},
                                         {"accuracyLevel", accuracy_level},
                                         {"codebook", List(codebook.begin(), codebook.end())}});
}

NBitsProblem NBitsProblem::from_value(const Value& value) {
  const auto kind = std::ranges::find(kZeroPointNames, value["zeroPoints"].as_string()) - kZeroPointNames.begin();
  NBitsProblem p{Problem::from_value(value), value["bits"].as_int(), value["blockSize"].as_int(),
                 static_cast<ZeroPoints>(kind), value["accuracyLevel"].as_int()};
  for (const Value& number : value["codebook"].as_list()) p.codebook.push_back(static_cast<float>(number.as_real()));
  return p;
}

}  // namespace kernelry::gemm
