// The activations of recurrent cells on the CPU.
#if defined(KERNELRY_RECURRENT_ACTIVATION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef KERNELRY_RECURRENT_ACTIVATION_INL_H
#undef KERNELRY_RECURRENT_ACTIVATION_INL_H
#else
#define KERNELRY_RECURRENT_ACTIVATION_INL_H
#endif

#include "map/exponential-inl.h"
#include "recurrent/problem.h"

HWY_BEFORE_NAMESPACE();
namespace kernelry::HWY_NAMESPACE {

// Keeps NaN.
template <class T>
HWY_INLINE Batch<T> bounded(const Batch<T>& x, double low, double high) {
  return where_less(x, low, low, where_less(Batch<T>(high), x, high, x));
}

// A `clip` of 0 is none.
template <class T>
HWY_NOINLINE Batch<T> activate(const recurrent::Activation& activation, double clip, const Batch<T>& given) {
  using B = Batch<T>;
  using enum recurrent::Function;
  const B x = clip > 0 ? bounded(given, -clip, clip) : given;
  const auto& [function, alpha, beta] = activation;
  switch (function) {
    case sigmoid: return Primitives<T>::sigmoid(x, x);
    case tanh: return HWY_NAMESPACE::tanh(x);
    case relu: return where_less(x, 0, 0, x);
    case affine: return mul_add(x, alpha, beta);
    case leaky_relu: return where_less(x, 0, x * alpha, x);
    case thresholded_relu: return where_less(x, alpha, 0, x);
    case scaled_tanh: return activate({tanh}, 0, x * beta) * alpha;
    case hard_sigmoid: return bounded(mul_add(x, alpha, beta), 0, 1);
    case softsign: return x / (abs(x) + 1);
    default: break;
  }
  if constexpr (std::is_same_v<T, float>) {
    return function == elu ? Exponentials::elu(x, alpha, 1) : Exponentials::softplus(x);
  } else {
    if (function == elu) return where_less(x, 0, each_lane(x, std::expm1) * alpha, x);
    return where_less(x, 0, 0, x) + each_lane(exp_of_negative(B(0) - abs(x)), std::log1p);
  }
}

}  // namespace kernelry::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
