// bnb4Codebook(tensors, attrs): checks the weights of MatMulBnb4, and gives the 16 numbers that they pick from.
// bnb4Problem(tensors, attrs): the "outputShape", and where each block lies within a row ("inRows") an NBitsProblem.
#include "core/json.h"
#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "gemm/nbits.h"
#include "package/functions.h"

namespace kernelry::gemm {
namespace {

std::vector<float> codebook_of(const Value& attrs) {
  // NF4: quantiles of the normal distribution.
  if (attrs["quant_type"] == 1) {
    return {-1.0F,       -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0.0F,
            0.07958030F, 0.16093020F,  0.24611230F,  0.33791524F,  0.44070983F,  0.56261700F,  0.72295684F,   1.0F};
  }
  // FP4: a sign, two bits of exponent and one of fraction, scaled so that the largest is 1.
  std::vector<float> numbers;
  for (const float sign : {1.0F, -1.0F}) {
    for (const float size : {0.0F, 0.0625F, 8.0F, 12.0F, 4.0F, 6.0F, 2.0F, 3.0F}) numbers.push_back(sign * size / 12);
  }
  return numbers;
}

void check_bnb4_weights(const Value& tensors, const Value& attrs) {
  const int64_t n = attrs["N"].as_int();
  const int64_t k = attrs["K"].as_int();
  if (n < 0 || k < 0) refuse("N is {} and K is {}, but neither may be negative", n, k);
  const int64_t block_size = checked_block_size(attrs["block_size"]);
  for (const auto& [key, each] : {std::pair<const char*, int64_t>("B", 2), {"absmax", block_size}}) {
    const Shape shape = tensors[key]["shape"].as_shape();
    if (const int64_t wanted = ceil_div(checked_multiply(n, k), each); shape.count() != wanted)
      refuse("{} is {}, but N = {}, K = {} and block_size = {} make it [{}]", key, to_string(shape), n, k, block_size,
             wanted);
  }
}

Value bnb4_codebook(const jinja::Arguments& arguments) {
  check_bnb4_weights(arguments[0], arguments[1]);
  const std::vector<float> numbers = codebook_of(arguments[1]);
  return List(numbers.begin(), numbers.end());
}

Value bnb4_problem(const jinja::Arguments& arguments) {
  const Value& attrs = arguments[1];
  check_bnb4_weights(arguments[0], attrs);
  const bool transposed = attrs["transB"].truthy();
  const Shape a = arguments[0]["A"]["shape"].as_shape();
  NBitsProblem p;
  p.product.k = attrs[transposed ? "K" : "N"].as_int();
  p.product.n = attrs[transposed ? "N" : "K"].as_int();
  if (a.rank() == 0 || a.back() != p.product.k)
    refuse("A is {}, but its last size must be {} = {}", to_string(a), transposed ? "K" : "N", p.product.k);
  const Shape rows = axes_of(a, 0, a.rank() - 1);
  p.block_size = attrs["block_size"].as_int();
  const bool in_rows = transposed && p.product.k > 0 && p.product.k % p.block_size == 0;
  const Dict outline{{"outputShape", joined(rows, {p.product.n})}, {"inRows", in_rows}};
  if (!in_rows) return outline;
  p.product.dtype = dtype_named(arguments[0]["A"]["dtype"].as_string());
  p.product.m = rows.count();
  p.codebook = codebook_of(attrs);
  p.lay_out(p.product.k);
  return merged(p.to_value(), outline);
}

class DequantizeBnb4 final : public CpuKernel {
  static constexpr int64_t kTaskWeights = 1 << 14;

 public:
  explicit DequantizeBnb4(const CpuKernelInfo& info)
      : codebook_(codebook_of(info.attrs)),
        run_(std::min(info.attrs["block_size"].as_int(), kTaskWeights)),
        block_size_(info.attrs["block_size"].as_int()),
        scales_(info.inputs.at(1).value_or(Layout()).dtype, DType::float32, info.isa) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t count = outputs[0].shape.count();
    const auto* bytes = static_cast<const uint8_t*>(inputs[0].data);
    auto* weights = static_cast<float*>(outputs[0].data);
    for_each_range(context, count, kTaskWeights, [&](int64_t start, int64_t stop) {
      for (int64_t first = start; first < stop; first += run_) {
        float scale = 0;
        scales_.widen(inputs[1].data, first / block_size_, 1, 1, &scale);
        std::array<float, 16> scaled{};
        for (size_t code = 0; code < scaled.size(); ++code) scaled[code] = codebook_[code] * scale;
        const int64_t end = std::min(first + run_, count);
        for (int64_t pair = first / 2; pair < end / 2; ++pair) {
          const uint8_t codes = bytes[pair];
          weights[2 * pair] = scaled[codes >> 4];
          weights[2 * pair + 1] = scaled[codes & 15];
        }
        if (end % 2 != 0) weights[end - 1] = scaled[bytes[end / 2] >> 4];
      }
    });
  }

 private:
  std::vector<float> codebook_;
  int64_t run_;  // of weights with one scale
  int64_t block_size_;
  cpu::Converter scales_;
};

const std::array kBnb4Functions{ManifestFunction("bnb4Codebook", bnb4_codebook),
                                ManifestFunction("bnb4Problem", bnb4_problem)};
const cpu::BuiltinKernel kDequantizeBnb4("gemm.dequantize_bnb4", [](const CpuKernelInfo& info) {
  return std::make_unique<DequantizeBnb4>(info);
});

}  // namespace
}  // namespace kernelry::gemm
