#include <thread>

#include "support.h"

namespace kernelry {
namespace {

using Floats = std::vector<float>;

class Calls : public testing::TestWithParam<const char*> {
 protected:
  const Device device = Device::shared(GetParam());
  const Kernel gemm = get_kernel("ai.onnx.Gemm", device);
  const Floats numbers{1, 2, 3, 4};
  const View square{numbers.data(), {2, 2}};
};

TEST_P(Calls, TakeViewsOfAnyStrides) {
  const Results results = gemm({{"A", View(&numbers[3], {2, 2}, {-1, -2})}, {"b", square}}, {.attrs = {{"alpha", 2}}});
  EXPECT_TRUE(results["Y"].on_host());
  EXPECT_EQ(results["y"].to_vector<float>(), Floats({20, 32, 12, 20}));
}

TEST_P(Calls, WriteToTheCallersMemoryEvenOverAnInput) {
  Floats y = numbers;
  gemm({{"a", View(y.data(), {2, 2})}, {"b", square}}, {.outputs = {{"y", MutableView(y.data(), {2, 2})}}});
  EXPECT_EQ(y, Floats({7, 10, 15, 22}));
}

TEST_P(Calls, SeeNewWeightsAfterATensorIsOverwritten) {
  const Tensor weights = device.tensor(square);
  gemm({{"a", square}, {"b", weights}}, {.outputs = {{"y", weights}}});
  EXPECT_EQ(gemm({{"a", square}, {"b", weights}})["y"].to_vector<float>(), Floats({37, 54, 81, 118}));
}

TEST_P(Calls, ComeFromSeveralThreads) {
  const Tensor weights = device.tensor(square);
  std::vector<std::jthread> threads;
  for (const int alpha : {1, 2, 3, 4}) {
    threads.emplace_back([&, alpha] {
      for (int i = 0; i < 100; ++i) {
        EXPECT_EQ(gemm({{"a", square}, {"b", weights}}, {.attrs = {{"alpha", alpha}}})["y"].to_vector<float>()[3],
                  22 * alpha);
      }
    });
  }
}

TEST_P(Calls, RefuseMemoryThatCannotBeRead) {
  const auto with_a = [&](const Argument& a) { return [this, a] { gemm({a, {"b", square}}); }; };
  gemm({{"a", square}, {"b", square}});  // so that the same call is in the cache
  EXPECT_TRUE(fails_with("its data is null", with_a({"a", View(nullptr, square)})));
  EXPECT_TRUE(fails_with("not aligned", with_a({"a", View(static_cast<const char*>(square.data) + 1, square)})));
  EXPECT_TRUE(fails_with("default-constructed", with_a({"a", Tensor()})));
  EXPECT_TRUE(fails_with("cannot read a float32", [&] { device.tensor(square).to_vector<double>(); }));
}

INSTANTIATE_TEST_SUITE_P(Cpu, Calls, testing::Values("cpu"));
INSTANTIATE_TEST_SUITE_P(WebGpu, Calls, testing::Values("webgpu"));

TEST(WebGpu, TensorsOutliveTheirDeviceAndBelongToIt) {
  const Floats numbers{1, -2, 3};
  const Tensor tensor = Device("webgpu").tensor(View(numbers.data(), {3}));
  EXPECT_EQ(tensor.to_vector<float>(), numbers);
  EXPECT_TRUE(fails_with("on a GPU", [&] { tensor.view(); }));
  for (const char* other : {"cpu", "webgpu"}) {
    EXPECT_TRUE(fails_with("another device", [&] { get_kernel("ai.onnx.Relu", other)({{"x", tensor}}); }));
  }
}

TEST(WebGpu, CompilingAheadLeavesNothingToCompile) {
  const Kernel gemm = get_kernel("ai.onnx.Gemm", Device("webgpu"));
  const Floats numbers{1, 2, 3, 4};
  const View square(numbers.data(), {2, 2});
  const std::vector<Argument> arguments{{"a", square}, {"b", square}};
  gemm.compile(arguments);
  const int64_t compiled = gemm.device().shaders_compiled();
  EXPECT_GT(compiled, 0);
  EXPECT_EQ(gemm(arguments)["y"].to_vector<float>(), Floats({7, 10, 15, 22}));
  EXPECT_EQ(gemm.device().shaders_compiled(), compiled);
}

// Copies its input in row-major order, and counts how often it is made and how often it packs.
struct Probe final : CpuKernel {
  static inline int made = 0;
  static inline int packs = 0;
  Probe() { ++made; }
  void execute(std::span<const View> inputs, std::span<const MutableView> outputs, CpuContext& context) const override {
    context.packed(0, "probe", 4, [](void*) { ++packs; });
    std::copy_n(static_cast<const float*>(inputs[0].data), 4, static_cast<float*>(outputs[0].data));
  }
};

TEST(OwnKernels, AreMadeOnceGetDenseInputsAndPackConstantsOnce) {
  register_cpu_kernel("probe", [](const CpuKernelInfo&) { return std::make_unique<Probe>(); });
  const char* manifest = R"({"domain": "test", "name": "Probe", "inputs": [{"role": "X", "dtype": "float32"}],
    "outputs": [{"role": "Y", "dtype": "float32", "shape": "shapes.X"}],
    "variants": [{"id": "only", "backend": "cpu", "kernel": "probe"}]})";
  register_package(manifest);
  EXPECT_TRUE(fails_with("exists already", [&] { register_package(manifest); }));
  const Kernel probe = get_kernel("test.Probe", "cpu");
  const Floats numbers{1, 2, 3, 4};
  const View transposed(numbers.data(), {2, 2}, {1, 2});
  for (int i = 0; i < 3; ++i) EXPECT_EQ(probe({{"x", transposed}})["y"].to_vector<float>(), Floats({1, 3, 2, 4}));
  EXPECT_EQ(Probe::made, 1);
  EXPECT_EQ(Probe::packs, 0);
  const Tensor constant = probe.device().tensor(transposed);
  for (int i = 0; i < 3; ++i) probe({{"x", constant}});
  EXPECT_EQ(Probe::packs, 1);
}

TEST(WebGpuPackages, OfTheLaunchSpecRunFromAFolder) {
  const std::string folder = KERNELRY_TEST_PACKAGES "/Take";
  const Device gpu = Device::shared("webgpu");
  const Kernel take = get_kernel(folder, gpu, {.expected_op_id = "com.example.Take"});
  const std::vector<int64_t> numbers{1, 2, 0};
  const View view(numbers.data(), {3});
  const Results results = take({{"data", view}, {"at", view}}, {.declared = {{"y", Dict{{"shape", Shape{3}}}}}});
  EXPECT_EQ(results["y"].to_vector<int64_t>(), std::vector<int64_t>({2, 0, 1}));
  EXPECT_TRUE(fails_with("a.B was expected", [&] { get_kernel(folder, gpu, {.expected_op_id = "a.B"}); }));
}

}  // namespace
}  // namespace kernelry
