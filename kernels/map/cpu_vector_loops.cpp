// The primitives from reals to reals, as vector loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "map/cpu_vector_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/isa.h"
#include "map/circular-inl.h"
#include "map/cpu_loops.h"
#include "map/exponential-inl.h"
#include "map/piecewise-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

template <class T, auto kPrimitive>
HWY_INLINE Batch<T> apply(const Batch<T>& a, const Batch<T>& b, const Batch<T>& c) {
  using B = const Batch<T>&;
  if constexpr (std::is_invocable_v<decltype(kPrimitive), B>) {
    return kPrimitive(a);
  } else if constexpr (std::is_invocable_v<decltype(kPrimitive), B, B>) {
    return kPrimitive(a, b);
  } else {
    return kPrimitive(a, b, c);
  }
}

// The rest goes through the same code, so that an element's result does not depend on its place.
template <class T>
HWY_NOINLINE void run_rest(map::Loop loop, const map::Register* arguments, T* out, int64_t first, int64_t count) {
  T rest[3][Batch<T>::kSize] = {};
  for (size_t i = 0; i < 3; ++i)
    std::copy_n(static_cast<const T*>(arguments[i].data) + (first & arguments[i].mask), count, rest[i]);
  const map::Register padded[3] = {{rest[0], -1}, {rest[1], -1}, {rest[2], -1}};
  loop(padded, rest[0], Batch<T>::kSize);
  std::copy_n(rest[0], count, out + first);
}

template <class T, auto kPrimitive>
HWY_NOINLINE void loop(const map::Register* arguments, void* result, int64_t count) {
  using B = Batch<T>;
  static_assert(B::kSize <= map::kRepeated);
  const map::Register in[3] = {arguments[0], arguments[1], arguments[2]};
  const auto at = [&](size_t which, int64_t i) { return static_cast<const T*>(in[which].data) + (i & in[which].mask); };
  T* out = static_cast<T*>(result);
  const int64_t whole = count - count % B::kSize;
  for (int64_t i = 0; i < whole; i += B::kSize)
    apply<T, kPrimitive>(B::load(at(0, i)), B::load(at(1, i)), B::load(at(2, i))).store(out + i);
  if (whole < count) run_rest(loop<T, kPrimitive>, arguments, out, whole, count - whole);
}

#define KERNELRY_PRIMITIVE(group, name) \
  if (op == #name) return loop<T, group::name>

// In float64 these are the C library's, among the scalar loops.
map::Loop float32_loop_named(std::string_view op) {
  using T = float;
  KERNELRY_PRIMITIVE(Exponentials, exp);
  KERNELRY_PRIMITIVE(Exponentials, expm1);
  KERNELRY_PRIMITIVE(Exponentials, log);
  KERNELRY_PRIMITIVE(Exponentials, log1p);
  KERNELRY_PRIMITIVE(Exponentials, sinh);
  KERNELRY_PRIMITIVE(Exponentials, cosh);
  KERNELRY_PRIMITIVE(Exponentials, asinh);
  KERNELRY_PRIMITIVE(Exponentials, acosh);
  KERNELRY_PRIMITIVE(Exponentials, atanh);
  KERNELRY_PRIMITIVE(Exponentials, softplus);
  KERNELRY_PRIMITIVE(Exponentials, mish);
  KERNELRY_PRIMITIVE(Exponentials, elu);
  KERNELRY_PRIMITIVE(Circulars, sin);
  KERNELRY_PRIMITIVE(Circulars, cos);
  KERNELRY_PRIMITIVE(Circulars, tan);
  KERNELRY_PRIMITIVE(Circulars, asin);
  KERNELRY_PRIMITIVE(Circulars, acos);
  KERNELRY_PRIMITIVE(Circulars, atan);
  KERNELRY_PRIMITIVE(ThroughDoubles, fmod);
  KERNELRY_PRIMITIVE(ThroughDoubles, mod);
  KERNELRY_PRIMITIVE(ThroughDoubles, pow);
  return nullptr;
}

template <class T>
map::Loop loop_named(std::string_view op) {
  KERNELRY_PRIMITIVE(Primitives<T>, identity);
  KERNELRY_PRIMITIVE(Primitives<T>, add);
  KERNELRY_PRIMITIVE(Primitives<T>, sub);
  KERNELRY_PRIMITIVE(Primitives<T>, mul);
  KERNELRY_PRIMITIVE(Primitives<T>, div);
  KERNELRY_PRIMITIVE(Primitives<T>, abs);
  KERNELRY_PRIMITIVE(Primitives<T>, min);
  KERNELRY_PRIMITIVE(Primitives<T>, max);
  KERNELRY_PRIMITIVE(Primitives<T>, clamp);
  KERNELRY_PRIMITIVE(Primitives<T>, sqrt);
  KERNELRY_PRIMITIVE(Primitives<T>, relu);
  KERNELRY_PRIMITIVE(Primitives<T>, erf);
  KERNELRY_PRIMITIVE(Primitives<T>, tanh);
  KERNELRY_PRIMITIVE(Primitives<T>, sigmoid);
  KERNELRY_PRIMITIVE(Primitives<T>, swish);
  KERNELRY_PRIMITIVE(Primitives<T>, gelu);
  KERNELRY_PRIMITIVE(Primitives<T>, gelu_div);
  KERNELRY_PRIMITIVE(Primitives<T>, gelu_tanh);
  KERNELRY_PRIMITIVE(Piecewise<T>, floor);
  KERNELRY_PRIMITIVE(Piecewise<T>, ceil);
  KERNELRY_PRIMITIVE(Piecewise<T>, round);
  KERNELRY_PRIMITIVE(Piecewise<T>, sign);
  KERNELRY_PRIMITIVE(Piecewise<T>, softsign);
  KERNELRY_PRIMITIVE(Piecewise<T>, leaky_relu);
  KERNELRY_PRIMITIVE(Piecewise<T>, threshold);
  KERNELRY_PRIMITIVE(Piecewise<T>, shrink);
  KERNELRY_PRIMITIVE(Piecewise<T>, hard_sigmoid);
  KERNELRY_PRIMITIVE(Piecewise<T>, hard_swish);
  return std::is_same_v<T, float> ? float32_loop_named(op) : nullptr;
}

#undef KERNELRY_PRIMITIVE

map::Loop find_loop(std::string_view op, DType real) {
  return real == DType::float64 ? loop_named<double>(op) : loop_named<float>(op);
}

}  // namespace
}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace kernelry {
namespace {
HWY_EXPORT(find_loop);
}  // namespace

map::Loop map::vector_loop(std::string_view op, DType type, int64_t isa) {
  return cpu::for_target(HWY_DISPATCH_TABLE(find_loop), isa)(op, type);
}
}  // namespace kernelry
#endif
