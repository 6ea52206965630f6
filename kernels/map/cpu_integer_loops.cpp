// The primitives that take or give integers and bools; integer.wgsl.jinja has the same for WebGPU. They are plain loops
// of a fixed length, which the compiler turns into each instruction set's vectors, also where Highway lacks the
// operation.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "map/cpu_integer_loops.cpp"
#include <hwy/foreach_target.h>

#include <cmath>

#include "core/types.h"
#include "cpu/convert-inl.h"
#include "cpu/isa.h"
#include "map/cpu_loops.h"
#include "map/generator.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

using map::kRepeated;
using map::Loop;
using map::Register;
using Truth = uint8_t;

template <auto kFunction, class Out, class... In>
HWY_INLINE void each_of_run(Out* out, const In*... in) {
#if !HWY_COMPILER_CLANG
#pragma GCC ivdep
#endif
  for (int64_t i = 0; i < kRepeated; ++i) out[i] = kFunction(in[i]...);
}

template <auto kFunction, class Out, class... In, size_t... kIndex>
HWY_INLINE void each_element(const Register* arguments, Out* out, int64_t count,
                             std::index_sequence<kIndex...> /*places*/) {
  const Register in[] = {arguments[kIndex]...};
  int64_t i = 0;
  for (; i + kRepeated <= count; i += kRepeated)
    each_of_run<kFunction>(out + i, static_cast<const In*>(in[kIndex].data) + (i & in[kIndex].mask)...);
  for (; i < count; ++i) out[i] = kFunction(static_cast<const In*>(in[kIndex].data)[i & in[kIndex].mask]...);
}

template <auto kFunction, class Signature = std::decay_t<decltype(kFunction)>>
struct Each;

template <auto kFunction, class Out, class... In>
struct Each<kFunction, Out (*)(In...)> {
  static void loop(const Register* arguments, void* out, int64_t count) {
    each_element<kFunction, Out, In...>(arguments, static_cast<Out*>(out), count, std::index_sequence_for<In...>());
  }
};

// T is unsigned, so that arithmetic wraps.
template <class T>
struct Bits {
  static HWY_INLINE T add(T a, T b) { return a + b; }
  static HWY_INLINE T sub(T a, T b) { return a - b; }
  static HWY_INLINE T mul(T a, T b) { return 1U * a * b; }
  static HWY_INLINE T abs(T a) { return static_cast<std::make_signed_t<T>>(a) < 0 ? -a : a; }
  static HWY_INLINE T bit_and(T a, T b) { return a & b; }
  static HWY_INLINE T bit_or(T a, T b) { return a | b; }
  static HWY_INLINE T bit_xor(T a, T b) { return a ^ b; }
  static HWY_INLINE T shift_left(T a, T n) { return n < 8 * sizeof(T) ? (1U * a) << n : 0; }
};

template <class T>
struct Any {
  static HWY_INLINE Truth equal(T a, T b) { return a == b; }
  static HWY_INLINE Truth less(T a, T b) { return a < b; }
  static HWY_INLINE Truth less_equal(T a, T b) { return a <= b; }
  static HWY_INLINE T where(Truth condition, T yes, T no) { return condition != 0 ? yes : no; }
};

template <class T>
HWY_INLINE T shift_right(T a, T n) {
  constexpr std::make_unsigned_t<T> kLast = 8 * sizeof(T) - 1;
  const auto count = static_cast<std::make_unsigned_t<T>>(n);
  return std::is_signed_v<T> || count <= kLast ? a >> (count < kLast ? count : kLast) : 0;
}

struct Logic {
  static HWY_INLINE Truth bit_and(Truth a, Truth b) { return Truth{a != 0} & Truth{b != 0}; }
  static HWY_INLINE Truth bit_or(Truth a, Truth b) { return (a | b) != 0; }
  static HWY_INLINE Truth bit_xor(Truth a, Truth b) {
    return Truth{a != 0} ^ Truth { b != 0 };
  }
};

// float64 holds a quotient of int32s well enough to tell its whole part. Dividing by zero gives zero.
struct Quotients {
  static HWY_INLINE uint32_t div(int32_t a, int32_t b) {
    // -1 stands for its magnitude, or the least number's quotient would not fit.
    const int32_t divisor = b + int32_t{b == 0} + 2 * int32_t{b == -1};
    const auto quotient = static_cast<uint32_t>(static_cast<int32_t>(static_cast<double>(a) / divisor));
    return (b == -1 ? -quotient : quotient) & -uint32_t{b != 0};
  }
  static HWY_INLINE uint32_t fmod(int32_t a, int32_t b) { return (a - div(a, b) * b) & -uint32_t{b != 0}; }
  static HWY_INLINE uint32_t mod(int32_t a, int32_t b) {
    const uint32_t rest = fmod(a, b);
    return rest + (b & -(uint32_t{rest != 0} & ((rest ^ b) >> 31)));
  }
};

// From 0 up to 1, with as many bits as the type holds.
HWY_INLINE float uniform_float(uint64_t index, uint64_t key) {
  return static_cast<float>(static_cast<int32_t>(map::random_bits(index, key) >> 40)) * 0x1p-24F;
}
HWY_INLINE double uniform_double(uint64_t index, uint64_t key) {
  return static_cast<double>(static_cast<int64_t>(map::random_bits(index, key) >> 11)) * 0x1p-53;
}

#define KERNELRY_PRIMITIVE(group, name) \
  if (op == #name) return Each<group::name>::loop

template <class T>
Loop loop_of_bits(std::string_view op) {
  KERNELRY_PRIMITIVE(Bits<T>, add);
  KERNELRY_PRIMITIVE(Bits<T>, sub);
  KERNELRY_PRIMITIVE(Bits<T>, mul);
  KERNELRY_PRIMITIVE(Bits<T>, abs);
  KERNELRY_PRIMITIVE(Bits<T>, bit_and);
  KERNELRY_PRIMITIVE(Bits<T>, bit_or);
  KERNELRY_PRIMITIVE(Bits<T>, bit_xor);
  KERNELRY_PRIMITIVE(Bits<T>, shift_left);
  KERNELRY_PRIMITIVE(Any<T>, where);
  KERNELRY_PRIMITIVE(Any<T>, equal);
  return nullptr;
}

template <class T>
Loop loop_of_integers(std::string_view op) {
  KERNELRY_PRIMITIVE(Any<T>, less);
  if (op == "shift_right") return Each<shift_right<T>>::loop;
  return loop_of_bits<std::make_unsigned_t<T>>(op);
}

template <class T>
Loop loop_of_reals(std::string_view op) {
  KERNELRY_PRIMITIVE(Any<T>, equal);
  KERNELRY_PRIMITIVE(Any<T>, less);
  KERNELRY_PRIMITIVE(Any<T>, less_equal);
  KERNELRY_PRIMITIVE(Any<T>, where);
  return nullptr;
}

Loop find_integer_loop(std::string_view op, DType type) {
  if (op == "uniform") return type == DType::float32 ? Each<uniform_float>::loop : Each<uniform_double>::loop;
  if (is_float(type)) return type == DType::float32 ? loop_of_reals<float>(op) : loop_of_reals<double>(op);
  if (type == DType::boolean) {
    KERNELRY_PRIMITIVE(Logic, bit_and);
    KERNELRY_PRIMITIVE(Logic, bit_or);
    KERNELRY_PRIMITIVE(Logic, bit_xor);
  } else if (type == DType::int32) {
    KERNELRY_PRIMITIVE(Quotients, div);
    KERNELRY_PRIMITIVE(Quotients, fmod);
    KERNELRY_PRIMITIVE(Quotients, mod);
  }
  return visit_integer(type, [&]<class T>(T) { return loop_of_integers<T>(op); });
}

#undef KERNELRY_PRIMITIVE

template <class From, class To>
HWY_INLINE To converted(From x) {
  return static_cast<To>(x);  // NOLINT(bugprone-signed-char-misuse): an int8 is a number here
}
template <class To>
HWY_INLINE To of_truth(Truth x) {
  return static_cast<To>(Truth{x != 0});
}

// Toward zero. What 64 bits cannot hold, which ONNX leaves open, gives zero.
template <class From, class To>
struct Truncation {
  static HWY_INLINE To of_small(From x) { return static_cast<int32_t>(x); }
  static HWY_INLINE To of_any(From x) {
    if (!(std::fabs(x) < 0x1p64)) return 0;
    return x < 0 ? -static_cast<uint64_t>(-x) : static_cast<uint64_t>(x);
  }

  // Every instruction set has vectors for the way to int32, and nearly all numbers fit that.
  static void loop(const Register* arguments, void* out, int64_t count) {
    const auto* x = static_cast<const From*>(arguments[0].data);
    for (int64_t done = 0; done < count; done += map::kBlock) {
      const int64_t length = std::min(map::kBlock, count - done);
      const Register part{x + (done & arguments[0].mask), arguments[0].mask};
      bool small = true;
      for_vectors<From>(part.mask == 0 ? 1 : length, [&](auto d, int64_t i) HWY_ATTR {
        small &=
            hn::AllTrue(d, hn::Lt(hn::Abs(hn::LoadU(d, static_cast<const From*>(part.data) + i)), hn::Set(d, 0x1p31)));
      });
      (small ? Each<of_small>::loop : Each<of_any>::loop)(&part, static_cast<To*>(out) + done, length);
    }
  }
};

template <class To>
Loop conversion_to(DType from) {
  if (from == DType::boolean) return Each<of_truth<To>>::loop;
  return visit_integer(from, []<class From>(From) -> Loop {
    // Only widening needs the sign.
    constexpr bool kWidens = std::is_floating_point_v<To> || sizeof(To) > sizeof(From);
    return Each<converted<std::conditional_t<kWidens, From, std::make_unsigned_t<From>>, To>>::loop;
  });
}

template <class From>
Loop truncation_to(DType to) {
  return to == DType::uint32 ? Truncation<From, uint32_t>::loop : Truncation<From, uint64_t>::loop;
}

Loop find_conversion(DType from, DType to) {
  if (is_float(from)) return from == DType::float32 ? truncation_to<float>(to) : truncation_to<double>(to);
  if (is_float(to)) return to == DType::float32 ? conversion_to<float>(from) : conversion_to<double>(from);
  return visit_bits(to, [&]<class To>(To) { return conversion_to<To>(from); });
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {
HWY_EXPORT(find_integer_loop);
HWY_EXPORT(find_conversion);
}  // namespace

map::Loop map::integer_loop(std::string_view op, DType type, int64_t isa) {
  return cpu::for_target(HWY_DISPATCH_TABLE(find_integer_loop), isa)(op, type);
}

map::Loop map::conversion_loop(DType from, DType to, int64_t isa) {
  return cpu::for_target(HWY_DISPATCH_TABLE(find_conversion), isa)(from, to);
}
}  // namespace kernelry
#endif
