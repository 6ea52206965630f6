// The reference "rotary": pairs as complex numbers, in float64. The case gives the ports of "cos" and "positions".
#include <complex>

#include "harness/expectation.h"

namespace kernelry::rotary {
namespace {

harness::Expected reference(const harness::ReferenceCall& call) {
  const harness::Doubles& x = call.input(0);
  const harness::Doubles& cos = call.input(call.spec["cos"].as_int());
  const harness::Doubles& sin = call.input(call.spec["cos"].as_int() + 1);
  const int64_t pairs = cos.shape.back();
  const int64_t heads = call.attrs["num_heads"].as_int();
  const bool split = x.shape.rank() == 4;
  const int64_t size = split ? x.shape[3] : (heads > 0 ? x.shape[2] / heads : 2 * pairs);
  const int64_t tokens = x.shape[split ? 2 : 1];
  const bool neighbours = call.attrs["interleaved"].truthy();
  harness::Expected y{x.shape, x.values, {}};
  for (int64_t start = 0; start < x.shape.count(); start += size) {
    const int64_t token = start / x.shape.back() % tokens;
    const int64_t place = start / (x.shape.count() / x.shape[0]) * tokens + token;
    int64_t row = place % (cos.shape.count() / pairs);
    if (const int64_t port = call.spec["positions"].as_int(); call.has(port)) {
      const harness::Doubles& ids = call.input(port);
      row = static_cast<int64_t>(ids.values[place % ids.shape.count()]) + (ids.shape.rank() < 2 ? token : 0);
    }
    for (int64_t i = 0; i < pairs; ++i) {
      double& real = y.values[start + (neighbours ? 2 * i : i)];
      double& imaginary = y.values[start + (neighbours ? 2 * i + 1 : pairs + i)];
      const auto turned =
          std::complex(real, imaginary) * std::complex(cos.values[row * pairs + i], sin.values[row * pairs + i]);
      real = turned.real();
      imaginary = turned.imag();
    }
  }
  return y;
}

const harness::Reference kReference("rotary", reference);

}  // namespace
}  // namespace kernelry::rotary
