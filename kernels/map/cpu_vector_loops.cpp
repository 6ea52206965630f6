// The primitives from reals to reals, as vector loops.
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "map/cpu_vector_loops.cpp"
#include <hwy/foreach_target.h>

#include "cpu/isa.h"
#include "map/cpu_program.h"
#include "map/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {
namespace {

template <class T, auto kPrimitive>
HWY_NOINLINE void loop(const map::Register* arguments, void* result, int64_t count) {
  using B = Batch<T>;
  static_assert(B::kSize <= map::kRepeated);
  const T* a = static_cast<const T*>(arguments[0].data);
  const T* b = static_cast<const T*>(arguments[1].data);
  const int64_t a_mask = arguments[0].mask;
  const int64_t b_mask = arguments[1].mask;
  T* out = static_cast<T*>(result);
  const int64_t whole = count - count % B::kSize;
  for (int64_t i = 0; i < whole; i += B::kSize)
    kPrimitive(B::load(a + (i & a_mask)), B::load(b + (i & b_mask))).store(out + i);
  if (whole == count) return;
  // The rest goes through the same code, so that an element's result does not depend on its place.
  T rest[2][B::kSize] = {};
  std::copy_n(a + (whole & a_mask), count - whole, rest[0]);
  std::copy_n(b + (whole & b_mask), count - whole, rest[1]);
  const map::Register padded[2] = {{rest[0], -1}, {rest[1], -1}};
  loop<T, kPrimitive>(padded, rest[0], B::kSize);
  std::copy_n(rest[0], count - whole, out + whole);
}

template <class T>
map::Loop loop_named(std::string_view op) {
#define KERNELRY_PRIMITIVE(name) \
  if (op == #name) return loop<T, Primitives<T>::name>
  KERNELRY_PRIMITIVE(identity);
  KERNELRY_PRIMITIVE(add);
  KERNELRY_PRIMITIVE(sub);
  KERNELRY_PRIMITIVE(mul);
  KERNELRY_PRIMITIVE(div);
  KERNELRY_PRIMITIVE(abs);
  KERNELRY_PRIMITIVE(min);
  KERNELRY_PRIMITIVE(max);
  KERNELRY_PRIMITIVE(sqrt);
  KERNELRY_PRIMITIVE(relu);
  KERNELRY_PRIMITIVE(erf);
  KERNELRY_PRIMITIVE(tanh);
  KERNELRY_PRIMITIVE(sigmoid);
  KERNELRY_PRIMITIVE(swish);
  KERNELRY_PRIMITIVE(gelu);
  KERNELRY_PRIMITIVE(gelu_div);
  KERNELRY_PRIMITIVE(gelu_tanh);
#undef KERNELRY_PRIMITIVE
  return nullptr;
}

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

map::Loop map::vector_loop(std::string_view op, DType real, int64_t isa) {
  return cpu::for_target(HWY_DISPATCH_TABLE(find_loop), isa)(op, real);
}
}  // namespace kernelry
#endif
