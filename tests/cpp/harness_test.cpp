// The tester must notice each kind of broken kernel.
#include "harness/tester.h"
#include "package/package.h"
#include "support.h"

namespace kernelry::harness {
namespace {

// Relu for its case "known values", with a fault.
struct Faulty final : CpuKernel {
  explicit Faulty(std::string fault) : fault(std::move(fault)) {}
  void execute(std::span<const View> inputs, std::span<const MutableView> outputs,
               CpuContext& /*context*/) const override {
    const auto* x = static_cast<const float*>(inputs[0].data);
    auto* y = static_cast<float*>(outputs[0].data);
    for (int i = fault == "skips" ? 1 : 0; i < 4; ++i) y[i] = x[i] < 0 ? 0 : x[i];
    if (fault == "overruns") y[4] = 0;
    if (fault == "underruns") y[-1] = 0;
    if (fault == "overreads") y[0] += 0 * x[4];
    if (fault == "errs") y[2] += 0x1p-21F;
  }
  std::string fault;
};

std::string failure_with(const std::string& fault) {
  register_cpu_kernel(fault, [fault](const CpuKernelInfo&) { return std::make_unique<Faulty>(fault); });
  Package package = get_kernel("ai.onnx.Relu", "cpu").package();
  package.variants = {{"faulty", "cpu", Dict{{"kernel", fault}}}};
  std::string failure = "nothing ran";
  test_kernel(Kernel(std::make_shared<Package>(package), Device::shared("cpu")), {"known values (float32)"},
              [&](const Outcome& outcome) { failure = outcome.failure; });
  return failure;
}

TEST(Tester, NoticesEachFault) {
  EXPECT_EQ(failure_with("none"), "");
  EXPECT_TRUE(failure_with("skips").starts_with("element 0 is -24576"));
  EXPECT_TRUE(failure_with("overruns").starts_with("it wrote past"));
  EXPECT_TRUE(failure_with("underruns").starts_with("it wrote before"));
  EXPECT_TRUE(failure_with("overreads").starts_with("element 0 is nan"));
  EXPECT_TRUE(failure_with("errs").starts_with("element 2 is 3.0000004"));
}

}  // namespace
}  // namespace kernelry::harness
