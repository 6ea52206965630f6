// GatherBlockQuantized: the manifest function quantizedRows(tensors, attrs), and the CPU's kernel.
// Each index names a few rows of data. A row is fields of `bits` bits, the first one lowest, with a scale and perhaps a
// zero point for each block of them.
#include "core/arithmetic.h"
#include "core/fault.h"
#include "core/strided.h"
#include "cpu/convert.h"
#include "cpu/kernel_registry.h"
#include "cpu/pieces.h"
#include "package/functions.h"

namespace kernelry::quantize {
namespace {

Value quantized_rows(const jinja::Arguments& a) {
  const Shape data = a[0]["data"]["shape"].as_shape();
  const Shape indices = a[0]["indices"]["shape"].as_shape();
  const int64_t bits = a[1]["bits"].as_int();
  const int64_t block = a[1]["block_size"].as_int();
  if (data.rank() < 2 || normal_axis(a[1]["gather_axis"].as_int(), data, "data") != 0 ||
      normal_axis(a[1]["quantize_axis"].as_int(), data, "data") != data.rank() - 1)
    refuse("data is {}, and gather_axis must be its first axis and quantize_axis its last, which must differ",
           to_string(data));
  if (block < 16 || (block & (block - 1)) != 0) refuse("block_size is {}, but must be a power of two from 16", block);
  Shape unpacked = data;
  unpacked.back() = checked_multiply(data.back(), 8 / bits);
  const int64_t blocks = ceil_div(unpacked.back(), block);
  const int64_t zero_bytes = ceil_div(blocks, 8 / bits);
  for (const auto& [name, length] : {std::pair("scales", blocks), std::pair("zero_points", zero_bytes)}) {
    Shape expected = data;
    expected.back() = length;
    const Value& given = a[0][name]["shape"];
    if (!given.is_defined() || given.as_shape() == expected) continue;
    refuse("{} is {}, but with data {}, {} bits and blocks of {} it must be {}", name, to_string(given.as_shape()),
           to_string(data), bits, block, to_string(expected));
  }
  const Shape output = joined(indices, axes_of(unpacked, 1, data.rank()));
  const Dict sizes{{"size", data[0]},
                   {"rows", axes_of(data, 1, data.rank() - 1).count()},
                   {"bytes", data.back()},
                   {"block_bytes", block / (8 / bits)},
                   {"blocks", blocks},
                   {"zero_bytes", zero_bytes},
                   {"total", output.count() / (8 / bits)}};
  return Dict{
      {"outputShape", output},
      {"sizes", sizes},
      {"fault", formatted("indices holds {{}}, which is out of range: the axis 0 of data has size {}", data[0])}};
}

class QuantizedRowsKernel final : public CpuKernel {
 public:
  QuantizedRowsKernel(const CpuKernelInfo& info, const Value& sizes)
      : converter_(info.outputs[0].dtype, DType::float32, info.isa),
        fault_(info.derived["problem"]["fault"].as_string()),
        bits_(info.attrs["bits"].as_int()),
        block_(info.attrs["block_size"].as_int()),
        size_(sizes["size"].as_int()),
        rows_(sizes["rows"].as_int()),
        bytes_(sizes["bytes"].as_int()),
        blocks_(sizes["blocks"].as_int()),
        zero_bytes_(sizes["zero_bytes"].as_int()),
        columns_(info.outputs[0].shape.back()) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t total = outputs[0].shape.count() / columns_;
    const int64_t task_rows = ceil_div(1 << 14, columns_);
    for_each_range(context, total, task_rows, [&](int64_t first, int64_t end) {
      auto* values = static_cast<float*>(context.scratch((columns_ + blocks_) * sizeof(float)));
      for (int64_t row = first; row < end; ++row) {
        dequantize_row(inputs, index_at(inputs[1], row / rows_) * rows_ + row % rows_, values);
        converter_.narrow(values, columns_, outputs[0].data, row * columns_);
      }
    });
  }

 private:
  int64_t index_at(const View& indices, int64_t place) const {
    const int64_t index = indices.dtype == DType::int64 ? static_cast<const int64_t*>(indices.data)[place]
                                                        : static_cast<const int32_t*>(indices.data)[place];
    if (index < -size_ || index >= size_) fail("{}", fault_text(fault_, index));
    return index < 0 ? index + size_ : index;
  }

  void dequantize_row(std::span<const View> inputs, int64_t row, float* values) const {
    const auto field = [bits = bits_](const View& packed, int64_t start, int64_t i) {
      return (static_cast<const uint8_t*>(packed.data)[start + (i * bits >> 3)] >> (i * bits & 7)) & ((1 << bits) - 1);
    };
    const float* scales = converter_.read(inputs[2].data, row * blocks_, 1, blocks_, values + columns_);
    for (int64_t block = 0; block < blocks_; ++block) {
      const int zero = inputs[3].data != nullptr ? field(inputs[3], row * zero_bytes_, block) : 1 << (bits_ - 1);
      for (int64_t i = block * block_, end = std::min(i + block_, columns_); i < end; ++i)
        values[i] = static_cast<float>(field(inputs[0], row * bytes_, i) - zero) * scales[block];
    }
  }

  cpu::Converter converter_;
  std::string fault_;
  int64_t bits_;
  int64_t block_;
  int64_t size_;  // of the axis that is gathered
  int64_t rows_;  // for each index
  // Of one row:
  int64_t bytes_;
  int64_t blocks_;
  int64_t zero_bytes_;
  int64_t columns_;
};

const ManifestFunction kQuantizedRows("quantizedRows", quantized_rows);
const cpu::BuiltinKernel kQuantizedRowsKernel("quantized_rows", [](const CpuKernelInfo& info) {
  return std::make_unique<QuantizedRowsKernel>(info, info.derived["problem"]["sizes"]);
});

}  // namespace
}  // namespace kernelry::quantize
