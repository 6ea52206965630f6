// The primitives that take or give integers, and pow. integer.wgsl.jinja has the same for WebGPU.
#include <cmath>
#include <utility>

#include "map/cpu_program.h"

namespace kernelry::map {
namespace {

// Unsigned, so that arithmetic wraps.
using Word = uint64_t;

int64_t signed_of(Word x) { return static_cast<int64_t>(x); }

template <auto kFunction, class Out, class... In, size_t... kIndex>
void each(const Register* arguments, void* out, int64_t count, std::index_sequence<kIndex...> /*places*/) {
  const std::array<Register, sizeof...(In)> in{arguments[kIndex]...};
  for (int64_t i = 0; i < count; ++i) {
    static_cast<Out*>(out)[i] = kFunction(static_cast<const In*>(in[kIndex].data)[i & in[kIndex].mask]...);
  }
}

// The function is given twice, the second time for its types.
template <auto kFunction, class Out, class... In>
Loop loop_with(Out (* /*function*/)(In...)) {
  return [](const Register* arguments, void* out, int64_t count) {
    each<kFunction, Out, In...>(arguments, out, count, std::index_sequence_for<In...>());
  };
}

template <class T>
struct Scalars {
  static Word identity_int(Word x) { return x; }
  static Word add_int(Word a, Word b) { return a + b; }
  static Word sub_int(Word a, Word b) { return a - b; }
  static Word mul_int(Word a, Word b) { return a * b; }
  // Dividing by zero gives zero.
  static Word div_uint(Word a, Word b) { return b == 0 ? 0 : a / b; }
  static Word div_int(Word a, Word b) {
    if (b == 0) return 0;
    return signed_of(b) == -1 ? -a : static_cast<Word>(signed_of(a) / signed_of(b));
  }
  static Word pow_int(Word base, Word exponent) {
    if (signed_of(exponent) < 0 && base != 1 && signed_of(base) != -1) return 0;
    Word power = 1;
    for (; exponent != 0; exponent >>= 1, base *= base) power *= (exponent & 1) != 0 ? base : 1;
    return power;
  }
  static Word less_int(Word a, Word b) { return signed_of(a) < signed_of(b); }
  static Word less_uint(Word a, Word b) { return a < b; }
  static Word equal_int(Word a, Word b) { return a == b; }
  static Word where_int(Word condition, Word yes, Word no) { return condition != 0 ? yes : no; }

  static Word less(T a, T b) { return a < b; }
  static Word equal(T a, T b) { return a == b; }
  static T where(Word condition, T yes, T no) { return condition != 0 ? yes : no; }
  static T pow(T base, T exponent) { return exponent == 2 ? base * base : std::pow(base, exponent); }

  static T real_of_int(Word x) { return static_cast<T>(signed_of(x)); }
  static T real_of_uint(Word x) { return static_cast<T>(x); }
  // Toward zero. What 64 bits cannot hold, which ONNX leaves open, gives zero.
  static Word int_of_real(T x) {
    if (!(std::fabs(x) < 0x1p64)) return 0;
    return x < 0 ? -static_cast<Word>(-x) : static_cast<Word>(x);
  }
};

template <class T>
Loop loop_named(std::string_view op) {
#define KERNELRY_PRIMITIVE(name) \
  if (op == #name) return loop_with<Scalars<T>::name>(Scalars<T>::name)
  KERNELRY_PRIMITIVE(identity_int);
  KERNELRY_PRIMITIVE(add_int);
  KERNELRY_PRIMITIVE(sub_int);
  KERNELRY_PRIMITIVE(mul_int);
  KERNELRY_PRIMITIVE(div_int);
  KERNELRY_PRIMITIVE(div_uint);
  KERNELRY_PRIMITIVE(pow_int);
  KERNELRY_PRIMITIVE(less_int);
  KERNELRY_PRIMITIVE(less_uint);
  KERNELRY_PRIMITIVE(equal_int);
  KERNELRY_PRIMITIVE(where_int);
  KERNELRY_PRIMITIVE(less);
  KERNELRY_PRIMITIVE(equal);
  KERNELRY_PRIMITIVE(where);
  KERNELRY_PRIMITIVE(pow);
  KERNELRY_PRIMITIVE(real_of_int);
  KERNELRY_PRIMITIVE(real_of_uint);
  KERNELRY_PRIMITIVE(int_of_real);
#undef KERNELRY_PRIMITIVE
  return nullptr;
}

}  // namespace

Loop scalar_loop(std::string_view op, DType real) {
  return real == DType::float64 ? loop_named<double>(op) : loop_named<float>(op);
}

}  // namespace kernelry::map
