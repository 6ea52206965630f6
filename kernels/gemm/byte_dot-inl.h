// Sums of products of unsigned and signed bytes, four to each 32-bit lane. Highway 1.0.3 has no such operation.
#if defined(KERNELRY_GEMM_BYTE_DOT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_GEMM_BYTE_DOT_INL_H
#undef KERNELRY_GEMM_BYTE_DOT_INL_H
#else
#define KERNELRY_GEMM_BYTE_DOT_INL_H
#endif

#include "cpu/convert-inl.h"

#if HWY_ARCH_X86
#include <cpuid.h>
#endif

#if HWY_TARGET != HWY_SCALAR
HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

using Ints = hn::Vec<hn::ScalableTag<int32_t>>;
using Floats = hn::Vec<hn::ScalableTag<float>>;

// A sum starts as Zero(), and means nothing until total() makes floats of it. Were its type Ints, GCC would hold it in
// two types at once, and run out of registers.

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
// Instructions are named, so that each sum stays in its register, and so that VNNI needs no target of its own.
// NOLINTBEGIN(portability-no-assembler)

// Sums in the lanes' halves, which have room for kMaxDepth products with weights below 16.
struct HalfLaneDot {
  static constexpr int64_t kMaxDepth = 32;

  static HWY_INLINE Floats add(Floats sum, Ints weights, Ints activations) {
    Ints pairs;
    asm("vpmaddubsw %3, %2, %1\n\tvpaddw %1, %0, %0"
        : "+v"(sum.raw), "=&v"(pairs.raw)
        : "v"(weights.raw), "v"(activations.raw));
    return sum;
  }

  static HWY_INLINE Floats total(Floats sum) {
    asm("vpmaddwd %1, %0, %0\n\tvcvtdq2ps %0, %0"
        : "+v"(sum.raw)
        : "v"(hn::Set(hn::ScalableTag<int32_t>(), 0x10001).raw));
    return sum;
  }
};

// Takes any weights. A float holds a sum of kMaxDepth products exactly.
struct VnniDot {
  static constexpr int64_t kMaxDepth = 256;

  // Asked once, because a virtual machine takes microseconds to answer.
  static bool is_supported() {
    static const bool kSupported = [] {
      unsigned a = 0;
      unsigned b = 0;
      unsigned c = 0;
      unsigned d = 0;
      if (__get_cpuid_count(7, HWY_TARGET == HWY_AVX2 ? 1 : 0, &a, &b, &c, &d) == 0) return false;
      return ((HWY_TARGET == HWY_AVX2 ? a >> 4 : c >> 11) & 1) != 0;  // AVX-VNNI, AVX512-VNNI
    }();
    return kSupported;
  }

  static HWY_INLINE Floats add(Floats sum, Ints weights, Ints activations) {
#if HWY_TARGET == HWY_AVX2
    asm("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sum.raw) : "x"(weights.raw), "x"(activations.raw));
#else
    asm("vpdpbusd %2, %1, %0" : "+v"(sum.raw) : "v"(weights.raw), "v"(activations.raw));
#endif
    return sum;
  }

  static HWY_INLINE Floats total(Floats sum) {
    asm("vcvtdq2ps %0, %0" : "+v"(sum.raw));
    return sum;
  }
};

// NOLINTEND(portability-no-assembler)
#else

struct HalfLaneDot {
  static constexpr int64_t kMaxDepth = 32;

  static HWY_INLINE Floats add(Floats sum, Ints weights, Ints activations) {
    const hn::ScalableTag<int16_t> d;
    const auto w = hn::BitCast(d, weights);
    const auto a = hn::BitCast(d, activations);
    const auto even = hn::Mul(hn::And(w, hn::Set(d, 0xFF)), hn::ShiftRight<8>(hn::ShiftLeft<8>(a)));
    const auto odd = hn::Mul(hn::ShiftRight<8>(w), hn::ShiftRight<8>(a));
    return hn::BitCast(hn::ScalableTag<float>(), hn::Add(hn::BitCast(d, sum), hn::Add(even, odd)));
  }

  static HWY_INLINE Floats total(Floats sum) {
    const Ints halves = hn::BitCast(hn::ScalableTag<int32_t>(), sum);
    const Ints whole = hn::Add(hn::ShiftRight<16>(halves), hn::ShiftRight<16>(hn::ShiftLeft<16>(halves)));
    return hn::ConvertTo(hn::ScalableTag<float>(), whole);
  }
};

#endif

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
