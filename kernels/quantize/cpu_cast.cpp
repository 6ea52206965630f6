// Casts between the tiny types and reals on the CPU, through runs of float32.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/cpu_cast.cpp"
#include <hwy/foreach_target.h>

#include <bit>

#include "core/arithmetic.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "package/functions.h"
#include "quantize/tiny-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kRun = 1024;
constexpr int64_t kTaskElements = 16 * kRun;

// Cuts off what a float32 cannot hold, and notes that in the last bit. Rounding the result is then as rounding once.
float rounded_to_odd(double x) {
  const auto near = static_cast<float>(x);
  if (near == x || std::isnan(x)) return near;
  return std::bit_cast<float>((std::bit_cast<uint32_t>(near) - (std::fabs(near) > std::fabs(x) ? 1 : 0)) | 1);
}

float rounded_to_odd(int64_t x, bool is_signed) {
  const bool negative = is_signed && x < 0;
  const uint64_t size = negative ? 0 - static_cast<uint64_t>(x) : x;
  const uint64_t lost = size >> 53 != 0 ? size & 0x7FF : 0;
  const float result = rounded_to_odd(static_cast<double>((size - lost) | (lost != 0 ? 0x800 : 0)));
  return negative ? -result : result;
}

DType wide_type(DType dtype) {
  if (!is_float(dtype)) return DType::int64;
  return dtype == DType::float64 ? dtype : DType::float32;
}

class TinyCastKernel final : public CpuKernel {
 public:
  TinyCastKernel(const CpuKernelInfo& info, DType from, DType to)
      : wide_(wide_type(from)), reader_(from, wide_, info.isa), writer_(to, wide_type(to), info.isa) {
    if (is_tiny(from)) decoder_.emplace(from);
    if (is_tiny(to)) encoder_.emplace(to, info.attrs["saturate"].truthy(), info.attrs["round_mode"].as_string());
  }

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t total = outputs[0].shape.count();
    for_each_range(context, total, kTaskElements, [&](int64_t start, int64_t end) {
      alignas(64) std::array<float, kRun> buffer;
      for (int64_t first = start; first < end; first += kRun) {
        const int64_t count = std::min(kRun, total - first);
        const float* values =
            read(inputs[0], first, count, writer_.same ? static_cast<float*>(outputs[0].data) + first : buffer.data());
        if (encoder_) {
          encoder_->encode(values, count, static_cast<uint8_t*>(outputs[0].data) + first);
        } else if (!writer_.same) {
          writer_.narrow(values, count, outputs[0].data, first);
        }
      }
    });
  }

 private:
  const float* read(const View& x, int64_t first, int64_t count, float* to) const {
    if (decoder_) {
      decoder_->decode(static_cast<const uint8_t*>(x.data) + first, count, to);
    } else if (wide_ == DType::float32) {
      return reader_.read(x.data, first, 1, count, to);
    } else if (wide_ == DType::float64) {
      for (int64_t i = 0; i < count; ++i) to[i] = rounded_to_odd(static_cast<const double*>(x.data)[first + i]);
    } else {
      std::array<int64_t, kRun> integers;
      reader_.widen(x.data, first, 1, count, integers.data());
      for (int64_t i = 0; i < count; ++i) to[i] = rounded_to_odd(integers[i], x.dtype != DType::uint64);
    }
    return to;
  }

  DType wide_;
  cpu::Converter reader_;
  cpu::Converter writer_;
  std::optional<TinyCodec> decoder_;
  std::optional<TinyCodec> encoder_;
};

std::unique_ptr<CpuKernel> make_tiny_cast(const CpuKernelInfo& info) {
  return std::make_unique<TinyCastKernel>(info, info.inputs[0].value_or(Layout()).dtype, info.outputs[0].dtype);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("tiny_cast", make_tiny_cast)

namespace kernelry {
namespace {

// castsTinyReals(from, to): whether the kernel serves. The map family has the casts among integers, and to wide types.
const ManifestFunction kCastsTinyReals("castsTinyReals", [](const jinja::Arguments& a) -> Value {
  const DType from = dtype_named(a[0].as_string());
  const DType to = dtype_named(a[1].as_string());
  return is_tiny(to) ? is_float(to) || is_float(from) : is_tiny(from) && is_float(to) && to != DType::float64;
});

}  // namespace
}  // namespace kernelry
#endif
