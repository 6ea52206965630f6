// Registers an operator with a CPU kernel of its own, and calls it on the result of a built-in one.
#include <kernelry/kernelry.h>

#include <iostream>
#include <numeric>

namespace {

constexpr std::string_view kManifest = R"({
  "domain": "com.example",
  "name": "RowSum",
  "inputs": [{"role": "X", "dtype": "float32", "rank": 2}],
  "outputs": [{"role": "Y", "dtype": "float32", "shape": ["shapes.X[0]"]}],
  "attributes": {"scale": 1.0},
  "variants": [{"id": "plain", "backend": "cpu", "kernel": "example.row_sum"}]
})";

class RowSum final : public kernelry::CpuKernel {
 public:
  explicit RowSum(const kernelry::CpuKernelInfo& info) : scale_(static_cast<float>(info.attrs["scale"].as_real())) {}

  // The input arrives dense, because takes_strided() is not overridden.
  void execute(std::span<const kernelry::View> inputs, std::span<const kernelry::MutableView> outputs,
               kernelry::CpuContext& context) const override {
    const int64_t columns = inputs[0].shape[1];
    context.parallel_for(inputs[0].shape[0], [&](size_t row) {
      const float* x = static_cast<const float*>(inputs[0].data) + row * columns;
      static_cast<float*>(outputs[0].data)[row] = scale_ * std::accumulate(x, x + columns, 0.0F);
    });
  }

 private:
  float scale_;
};

}  // namespace

int main() try {
  using kernelry::View;
  kernelry::register_cpu_kernel("example.row_sum", [](const auto& info) { return std::make_unique<RowSum>(info); });
  kernelry::register_package(kManifest);

  const std::vector<float> a{1, 2, 3, 4};
  const kernelry::Kernel gemm = kernelry::get_kernel("ai.onnx.Gemm", "cpu");
  const kernelry::Tensor square = gemm({{"a", View(a.data(), {2, 2})}, {"b", View(a.data(), {2, 2})}})["y"];

  const kernelry::Kernel row_sum = kernelry::get_kernel("com.example.RowSum", "cpu");
  const std::vector<float> sums = row_sum({{"x", square}}, {.attrs = {{"scale", 2.0}}})["y"].to_vector<float>();
  std::cout << sums[0] << ' ' << sums[1] << '\n';  // 34 74
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
