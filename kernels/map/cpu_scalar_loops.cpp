// The primitives without vectors: quotients and powers of 64-bit integers, and the C library's functions in float64.
#include <cmath>
#include <utility>

#include "map/cpu_loops.h"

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

// Dividing by zero gives zero.
Word div_uint(Word a, Word b) { return b == 0 ? 0 : a / b; }
Word mod_uint(Word a, Word b) { return b == 0 ? 0 : a % b; }
Word div_int(Word a, Word b) {
  if (b == 0) return 0;
  return signed_of(b) == -1 ? -a : static_cast<Word>(signed_of(a) / signed_of(b));
}
Word fmod_int(Word a, Word b) { return b == 0 ? 0 : a - div_int(a, b) * b; }
Word mod_int(Word a, Word b) {
  const Word rest = fmod_int(a, b);
  return rest != 0 && signed_of(rest ^ b) < 0 ? rest + b : rest;
}
Word pow_int(Word base, Word exponent) {
  if (signed_of(exponent) < 0 && base != 1 && signed_of(base) != -1) return 0;
  Word power = 1;
  for (; exponent != 0; exponent >>= 1, base *= base) power *= (exponent & 1) != 0 ? base : 1;
  return power;
}

Loop word_loop_named(std::string_view op, bool has_sign) {
  if (op == "div") return has_sign ? loop_with<div_int>(div_int) : loop_with<div_uint>(div_uint);
  if (op == "mod") return has_sign ? loop_with<mod_int>(mod_int) : loop_with<mod_uint>(mod_uint);
  if (op == "fmod") return loop_with<fmod_int>(fmod_int);
  return op == "pow" ? loop_with<pow_int>(pow_int) : nullptr;
}

void each_double(Register in, void* out, int64_t count, double (*function)(double)) {
  for (int64_t i = 0; i < count; ++i)
    static_cast<double*>(out)[i] = function(static_cast<const double*>(in.data)[i & in.mask]);
}

double power(double base, double exponent) { return exponent == 2 ? base * base : std::pow(base, exponent); }
double softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::fabs(x))); }
double mish(double x) { return x * std::tanh(softplus(x)); }
double elu(double x, double alpha, double rate) { return x < 0 ? alpha * std::expm1(x * rate) : x; }
double truncated_rest(double a, double b) { return std::fmod(a, b); }
double floored_rest(double a, double b) {
  const double rest = std::fmod(a, b);
  return std::copysign(rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest, b);
}

Loop float64_loop_named(std::string_view op) {
#define KERNELRY_LIBRARY(name)                                                                              \
  if (op == #name) {                                                                                        \
    return [](const Register* in, void* out, int64_t count) { each_double(in[0], out, count, std::name); }; \
  }
  KERNELRY_LIBRARY(exp)
  KERNELRY_LIBRARY(expm1)
  KERNELRY_LIBRARY(log)
  KERNELRY_LIBRARY(log1p)
  KERNELRY_LIBRARY(sinh)
  KERNELRY_LIBRARY(cosh)
  KERNELRY_LIBRARY(asinh)
  KERNELRY_LIBRARY(acosh)
  KERNELRY_LIBRARY(atanh)
  KERNELRY_LIBRARY(sin)
  KERNELRY_LIBRARY(cos)
  KERNELRY_LIBRARY(tan)
  KERNELRY_LIBRARY(asin)
  KERNELRY_LIBRARY(acos)
  KERNELRY_LIBRARY(atan)
#undef KERNELRY_LIBRARY
  if (op == "softplus") return loop_with<softplus>(softplus);
  if (op == "mish") return loop_with<mish>(mish);
  if (op == "elu") return loop_with<elu>(elu);
  if (op == "fmod") return loop_with<truncated_rest>(truncated_rest);
  if (op == "mod") return loop_with<floored_rest>(floored_rest);
  return op == "pow" ? loop_with<power>(power) : nullptr;
}

}  // namespace

Loop scalar_loop(std::string_view op, DType type) {
  if (type == DType::float64) return float64_loop_named(op);
  return type == DType::int64 || type == DType::uint64 ? word_loop_named(op, type == DType::int64) : nullptr;
}

}  // namespace kernelry::map
