#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/convert.cpp"
#include "cpu/convert.h"

#include <hwy/foreach_target.h>

#include <tuple>

#include "core/tiny.h"
#include "core/types.h"
#include "cpu/convert-inl.h"
#include "cpu/isa.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

template <class S>
void widen_run(const void* from, int64_t step, int64_t count, void* to) {
  widen(static_cast<const S*>(from), step, count, static_cast<Wide<S>*>(to));
}

template <class S>
void narrow_run(const void* from, int64_t count, void* to, int64_t step) {
  narrow(static_cast<const Wide<S>*>(from), count, static_cast<S*>(to), step);
}

void widen_int32_run(const void* from, int64_t step, int64_t count, void* to) {
  const auto* whole = static_cast<const int32_t*>(from);
  auto* reals = static_cast<float*>(to);
  const hn::ScalableTag<float> d;
  int64_t i = 0;
  for (; step == 1 && i + kLanes<float> <= count; i += kLanes<float>)
    hn::StoreU(hn::ConvertTo(d, hn::LoadU(hn::ScalableTag<int32_t>(), whole + i)), d, reals + i);
  for (; i < count; ++i) reals[i] = static_cast<float>(whole[i * step]);
}

std::pair<cpu::Converter::Widen, cpu::Converter::Narrow> vector_runs(DType stored) {
  if (stored == DType::int32) return {widen_int32_run, nullptr};
  return visit_float(stored, []<class S>(S) { return std::pair(&widen_run<S>, &narrow_run<S>); });
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {

HWY_EXPORT(vector_runs);

// Elements are of the type S in a tensor, W when they are wide, and pass through `Via` on the way.
template <class S, class Via, class W>
std::pair<cpu::Converter::Widen, cpu::Converter::Narrow> plain_runs() {
  return {[](const void* from, int64_t step, int64_t count, void* to) {
            for (int64_t i = 0; i < count; ++i) {
              // NOLINTNEXTLINE(bugprone-signed-char-misuse): an int8 is a number here
              static_cast<W*>(to)[i] = static_cast<Via>(static_cast<const S*>(from)[i * step]);
            }
          },
          [](const void* from, int64_t count, void* to, int64_t step) {
            for (int64_t i = 0; i < count; ++i) {
              static_cast<S*>(to)[i * step] = static_cast<S>(static_cast<Via>(static_cast<const W*>(from)[i]));
            }
          }};
}

template <class W>
HWY_NOINLINE void widen_tiny(DType dtype, const void* from, int64_t step, int64_t count, void* to) {
  const std::array<float, 256>& values = tiny_values(dtype);
  for (int64_t i = 0; i < count; ++i)
    static_cast<W*>(to)[i] = static_cast<W>(values[static_cast<const uint8_t*>(from)[i * step]]);
}

// A search for each float. Casts and quantization have vector loops of their own.
template <class W>
HWY_NOINLINE void narrow_tiny(DType dtype, const void* from, int64_t count, void* to, int64_t step) {
  const int mask = (1 << tiny_format(dtype).bits) - 1;
  for (int64_t i = 0; i < count; ++i) {
    const W value = static_cast<const W*>(from)[i];
    if constexpr (std::is_integral_v<W>) {
      static_cast<uint8_t*>(to)[i * step] = static_cast<uint8_t>(value & mask);
    } else {
      static_cast<uint8_t*>(to)[i * step] = tiny_code(dtype, value);
    }
  }
}

template <class W, DType kType = DType::float6e3m2>
std::pair<cpu::Converter::Widen, cpu::Converter::Narrow> tiny_runs(DType stored) {
  if constexpr (constexpr auto kBefore = static_cast<DType>(static_cast<int>(kType) - 1); is_tiny(kBefore)) {
    if (stored != kType) return tiny_runs<W, kBefore>(stored);
  }
  return {
      [](const void* from, int64_t step, int64_t count, void* to) { widen_tiny<W>(kType, from, step, count, to); },
      [](const void* from, int64_t count, void* to, int64_t step) { narrow_tiny<W>(kType, from, count, to, step); }};
}

std::pair<cpu::Converter::Widen, cpu::Converter::Narrow> runs_for(DType stored, DType wide, int64_t isa) {
  if (is_tiny(stored)) {
    if (!is_float(wide)) return tiny_runs<int64_t>(stored);
    return wide == DType::float32 ? tiny_runs<float>(stored) : tiny_runs<double>(stored);
  }
  if (stored == DType::boolean) return plain_runs<uint8_t, bool, int64_t>();
  if (!is_float(stored) && !is_float(wide))
    return visit_integer(stored, []<class S>(S) { return plain_runs<S, S, int64_t>(); });
  if (wide == DType::float32 || stored == wide) return cpu::for_target(HWY_DISPATCH_TABLE(vector_runs), isa)(stored);
  return visit_float(stored, []<class S>(S) { return plain_runs<S, float, double>(); });
}

}  // namespace

cpu::Converter::Converter(DType stored, DType wide, int64_t isa)
    : same(stored == wide), size_(static_cast<int64_t>(size_of(stored))) {
  std::tie(widen_, narrow_) = runs_for(stored, wide, isa);
}

}  // namespace kernelry
#endif
