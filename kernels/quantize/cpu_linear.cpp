// QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear on the CPU, in runs that stay in the L1 cache.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "quantize/cpu_linear.cpp"
#include <hwy/foreach_target.h>

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"
#include "cpu/convert-inl.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "cpu/vector_kernel.h"
#include "quantize/linear.h"
#include "quantize/tiny-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

constexpr int64_t kRun = 1024;
constexpr int64_t kTaskElements = 16 * kRun;

template <class Visit>
auto visit_quantized(DType dtype, const Visit& visit) {
  switch (dtype) {
    case DType::int8: return visit(int8_t{});
    case DType::uint8: return visit(uint8_t{});
    case DType::int16: return visit(int16_t{});
    case DType::uint16: return visit(uint16_t{});
    default: return visit(int32_t{});
  }
}

template <class D, class Q>
HWY_INLINE hn::Vec<D> load_levels(D d, const Q* from) {
  if constexpr (std::is_same_v<Q, float>) {
    return hn::LoadU(d, from);
  } else if constexpr (sizeof(Q) == 4) {
    return hn::ConvertTo(d, hn::LoadU(hn::RebindToSigned<D>(), from));
  } else {
    return hn::ConvertTo(d, hn::PromoteTo(hn::RebindToSigned<D>(), hn::LoadU(hn::Rebind<Q, D>(), from)));
  }
}

// `step` is 0 or 1.
template <class Q>
void widen_levels(const void* data, int64_t step, int64_t count, float* to) {
  const Q* from = static_cast<const Q*>(data);
  for_vectors<float>(count, [=](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(step == 0 ? hn::Set(d, static_cast<float>(*from)) : load_levels(d, from + i), d, to + i);
  });
}

template <class Q>
void scale_levels(const void* data, const float* scales, const float* zeros, int64_t count, float* to) {
  for_vectors<float>(count, [=](auto d, int64_t i) HWY_ATTR {
    const auto level = hn::Sub(load_levels(d, static_cast<const Q*>(data) + i), hn::LoadU(d, zeros + i));
    hn::StoreU(hn::Mul(level, hn::LoadU(d, scales + i)), d, to + i);
  });
}

// Rounds to even and adds the zero point. NaN becomes the zero point.
template <class D>
HWY_INLINE hn::Vec<D> level_of(D d, hn::Vec<D> quotient, hn::Vec<D> zero) {
  // Floats near this number are 1 apart. What is too large for that saturates anyway.
  const auto far = hn::Set(d, 0x1.8p23F);
  return hn::Add(hn::Sub(hn::Add(hn::IfThenZeroElse(hn::IsNaN(quotient), quotient), far), far), zero);
}

template <class Q, class D>
HWY_INLINE void store_saturated(D d, hn::Vec<D> level, Q* to) {
  const hn::Rebind<std::make_unsigned_t<Q>, D> stored;
  const auto within = hn::Min(hn::Max(level, hn::Set(d, hwy::LimitsMin<Q>())), hn::Set(d, hwy::LimitsMax<Q>()));
  const auto low_bits = hn::BitCast(hn::RebindToUnsigned<D>(), hn::Add(within, hn::Set(d, 0x1.8p23F)));
  hn::StoreU(hn::TruncateTo(stored, low_bits), stored, reinterpret_cast<std::make_unsigned_t<Q>*>(to));
}

// Without scales, x holds the quotients.
template <class Q>
void store_levels(const float* x, const float* scales, const float* zeros, int64_t count, void* to) {
  if constexpr (sizeof(Q) < 4) {
    for_vectors<float>(count, [=](auto d, int64_t i) HWY_ATTR {
      const auto given = hn::LoadU(d, x + i);
      const auto quotient = scales != nullptr ? hn::Div(given, hn::LoadU(d, scales + i)) : given;
      store_saturated(d, level_of(d, quotient, hn::LoadU(d, zeros + i)), static_cast<Q*>(to) + i);
    });
  }
}

// The elements of a quantized type, or scales of float8e8m0, as float32.
class Levels {
 public:
  Levels(DType dtype, bool saturates)
      : dtype_(dtype),
        widen_(visit_quantized(dtype, []<class Q>(Q) { return &widen_levels<Q>; })),
        scale_(visit_quantized(dtype, []<class Q>(Q) { return &scale_levels<Q>; })),
        store_(visit_quantized(dtype, []<class Q>(Q) { return &store_levels<Q>; })) {
    if (is_tiny(dtype)) codec_.emplace(dtype, saturates);
  }

  // `step` is 0 or 1.
  void widen(const void* data, int64_t offset, int64_t step, int64_t count, float* to) const {
    if (!codec_) return widen_(advance(data, offset, dtype_), step, count, to);
    const uint8_t* codes = static_cast<const uint8_t*>(data) + offset;
    if (step == 1) return codec_->decode(codes, count, to);
    for_vectors<float>(count, [to, value = tiny_values(dtype_)[*codes]](auto d, int64_t i)
                                  HWY_ATTR { hn::StoreU(hn::Set(d, value), d, to + i); });
  }

  void dequantize(const void* data, int64_t offset, const float* scales, const float* zeros, int64_t count,
                  float* to) const {
    if (!codec_) return scale_(advance(data, offset, dtype_), scales, zeros, count, to);
    widen(data, offset, 1, count, to);
    scale_levels<float>(to, scales, zeros, count, to);
  }

  // Of a type that is not tiny. In one loop the arithmetic overlaps the traffic with memory.
  void quantize(const float* x, const float* scales, const float* zeros, int64_t count, void* data,
                int64_t offset) const {
    store_(x, scales, zeros, count, advance(data, offset, dtype_));
  }

  // Overwrites the quotients.
  void store(float* quotients, const float* zeros, int64_t count, void* data, int64_t offset) const {
    if (!codec_) return store_(quotients, nullptr, zeros, count, advance(data, offset, dtype_));
    if (is_float(dtype_)) {
      add_to(quotients, zeros, count);
    } else {
      for_vectors<float>(count, [=, low = codec_->lowest(), high = codec_->highest()](auto d, int64_t i) HWY_ATTR {
        const auto level = level_of(d, hn::LoadU(d, quotients + i), hn::LoadU(d, zeros + i));
        hn::StoreU(hn::Min(hn::Max(level, hn::Set(d, low)), hn::Set(d, high)), d, quotients + i);
      });
    }
    codec_->encode(quotients, count, static_cast<uint8_t*>(data) + offset);
  }

 private:
  DType dtype_;
  decltype(&widen_levels<int8_t>) widen_;
  decltype(&scale_levels<int8_t>) scale_;
  decltype(&store_levels<int8_t>) store_;
  std::optional<TinyCodec> codec_;
};

void divide(const float* x, const float* scales, int64_t count, float* to) {
  for_vectors<float>(count, [=](auto d, int64_t i) HWY_ATTR {
    hn::StoreU(hn::Div(hn::LoadU(d, x + i), hn::LoadU(d, scales + i)), d, to + i);
  });
}

class LinearKernel final : public CpuKernel {
 public:
  LinearKernel(const CpuKernelInfo& info, DType x, DType scale)
      : p_(quantize::Linear::from_value(info.derived["problem"])),
        quantizes_(info.derived["precision"].is_defined()),
        has_zeros_(info.inputs[2].has_value()),
        reals_(quantizes_ ? x : info.outputs[0].dtype, DType::float32, info.isa),
        scales_(scale, DType::float32, info.isa),
        precision_(quantizes_ ? dtype_named(info.derived["precision"].as_string()) : DType::float32, DType::float32,
                   info.isa),
        levels_(quantizes_ ? info.outputs[0].dtype : x, info.attrs["saturate"].truthy()),
        powers_(DType::float8e8m0, true) {}

  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const int64_t total = p_.shape.count();
    for_each_range(context, total, kTaskElements, [&](int64_t start, int64_t end) {
      alignas(64) std::array<float, kRun> scales;
      alignas(64) std::array<float, kRun> zeros;
      zeros.fill(quantizes_ ? -0.0F : 0.0F);  // which keeps the sign of a zero
      for (int64_t first = start; first < end; first += kRun) {
        const int64_t count = std::min(kRun, total - first);
        const auto spread = [&](int64_t offset, int64_t step, int64_t done, int64_t length) {
          is_tiny(inputs[1].dtype) ? powers_.widen(inputs[1].data, offset, step, length, &scales[done])
                                   : scales_.widen(inputs[1].data, offset, step, length, &scales[done]);
          if (has_zeros_) levels_.widen(inputs[2].data, offset, step, length, &zeros[done]);
        };
        if (first == start || p_.steps[1] != 0) p_.for_each_run(first, count, spread);
        if (quantizes_) {
          quantize_run(inputs[0], scales.data(), zeros.data(), first, count, outputs[0]);
        } else {
          dequantize_run(inputs[0], scales.data(), zeros.data(), first, count, outputs[0]);
        }
      }
    });
  }

 private:
  // To the precision of the division. Rounds into `to`, unless nothing needs doing.
  const float* rounded(const float* values, int64_t count, float* to) const {
    if (precision_.same) return values;
    std::array<uint16_t, kRun> halves;
    precision_.narrow(values, count, halves.data(), 0);
    precision_.widen(halves.data(), 0, 1, count, to);
    return to;
  }

  void quantize_run(const View& x, float* scales, const float* zeros, int64_t first, int64_t count,
                    const MutableView& y) const {
    alignas(64) std::array<float, kRun> buffer;
    float* values = buffer.data();
    const float* given = reals_.read(x.data, first, 1, count, values);
    if (precision_.same && !is_tiny(y.dtype)) return levels_.quantize(given, scales, zeros, count, y.data, first);
    divide(rounded(given, count, values), rounded(scales, count, scales), count, values);
    rounded(values, count, values);
    levels_.store(values, zeros, count, y.data, first);
  }

  void dequantize_run(const View& x, const float* scales, const float* zeros, int64_t first, int64_t count,
                      const MutableView& y) const {
    alignas(64) std::array<float, kRun> buffer;
    float* values = reals_.same ? static_cast<float*>(y.data) + first : buffer.data();
    levels_.dequantize(x.data, first, scales, zeros, count, values);
    if (!reals_.same) reals_.narrow(values, count, y.data, first);
  }

  quantize::Linear p_;
  bool quantizes_;
  bool has_zeros_;
  cpu::Converter reals_;
  cpu::Converter scales_;
  cpu::Converter precision_;
  Levels levels_;
  Levels powers_;  // of two, as scales
};

// The least and the greatest of zero and the elements that are numbers.
std::pair<float, float> range_of(const float* x, int64_t count) {
  const hn::ScalableTag<float> d;
  auto low = hn::Zero(d);
  auto high = hn::Zero(d);
  int64_t i = 0;
  for (; i + kLanes<float> <= count; i += kLanes<float>) {
    const auto given = hn::LoadU(d, x + i);
    const auto number = hn::IfThenZeroElse(hn::IsNaN(given), given);
    low = hn::Min(low, number);
    high = hn::Max(high, number);
  }
  std::pair range(hn::GetLane(hn::MinOfLanes(d, low)), hn::GetLane(hn::MaxOfLanes(d, high)));
  for (; i < count; ++i) range = {std::min(range.first, x[i]), std::max(range.second, x[i])};
  return range;
}

void quantize_bytes(const float* x, float scale, float zero, int64_t count, uint8_t* y) {
  for_vectors<float>(count, [=](auto d, int64_t i) HWY_ATTR {
    store_saturated(d, level_of(d, hn::Div(hn::LoadU(d, x + i), hn::Set(d, scale)), hn::Set(d, zero)), y + i);
  });
}

class DynamicKernel final : public CpuKernel {
 public:
  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    const auto* x = static_cast<const float*>(inputs[0].data);
    const int64_t total = inputs[0].shape.count();
    std::vector<std::pair<float, float>> ranges(ceil_div(total, kTaskElements));
    context.parallel_for(ranges.size(), [&](size_t task) {
      const int64_t first = static_cast<int64_t>(task) * kTaskElements;
      ranges[task] = range_of(x + first, std::min(kTaskElements, total - first));
    });
    float low = 0;
    float high = 0;
    for (const auto& range : ranges) {
      low = std::min(low, range.first);
      high = std::max(high, range.second);
    }
    const float scale = high == low ? 1 : (high - low) / 255;
    const float zero = std::nearbyint(std::fmin(std::fmax(-low / scale, 0.0F), 255.0F));
    *static_cast<float*>(outputs[1].data) = scale;
    *static_cast<uint8_t*>(outputs[2].data) = static_cast<uint8_t>(zero);

    context.parallel_for(ranges.size(), [&](size_t task) {
      const int64_t first = static_cast<int64_t>(task) * kTaskElements;
      quantize_bytes(x + first, scale, zero, std::min(kTaskElements, total - first),
                     static_cast<uint8_t*>(outputs[0].data) + first);
    });
  }
};

std::unique_ptr<CpuKernel> make_linear(const CpuKernelInfo& info) {
  if (info.inputs.size() == 1) return std::make_unique<DynamicKernel>();
  const auto type_at = [&](size_t port) { return info.inputs[port].value_or(Layout()).dtype; };
  return std::make_unique<LinearKernel>(info, type_at(0), type_at(1));
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
KERNELRY_VECTOR_KERNEL("quantize_linear", make_linear)
#endif
