// Plans are plain values, so these need no GPU.
#include "plan/plan.h"

#include "package/registry.h"
#include "support.h"

namespace kernelry {
namespace {

constexpr uint64_t kDefaultBinding = 128 << 20;

Plan plan_for(std::string_view op, const std::vector<Shape>& shapes, const Dict& attrs = {}) {
  const Value browser = parse_json(R"({"kind": "webgpu", "adapterInfo": {"vendor": ""}, "features": [], "limits": {
    "maxBufferSize": 268435456, "maxStorageBufferBindingSize": 134217728, "maxStorageBuffersPerShaderStage": 8,
    "maxComputeWorkgroupStorageSize": 16384, "maxComputeInvocationsPerWorkgroup": 256,
    "maxComputeWorkgroupSizeX": 256, "maxComputeWorkgroupsPerDimension": 65535}})");
  const auto package = find_package(op);
  Call call{{}, {}, attrs};
  for (const Shape& shape : shapes) call.inputs.emplace_back(Operand{Layout(DType::float32, shape)});
  call.inputs.resize(package->inputs.size());
  const Request request = bind(*package, call, browser);
  return make_plan(request, choose_variant(request, "", {}));
}

void expect_within_limits(const Plan& plan) {
  EXPECT_GT(plan.dispatches.size(), 1);
  for (const Dispatch& dispatch : plan.dispatches) {
    EXPECT_LE(std::ranges::max(dispatch.workgroups), 65535);
    for (const Binding& binding : dispatch.bindings) {
      EXPECT_LE(binding.bytes, kDefaultBinding);
      EXPECT_EQ(binding.offset % 256, 0);
    }
  }
}

TEST(Plan, SizesAndAttributesTravelAsUniforms) {
  const Plan first = plan_for("com.microsoft.QuickGelu", {{7, 33}});
  const Plan second = plan_for("com.microsoft.QuickGelu", {{1000}}, {{"alpha", 1.0}});
  EXPECT_EQ(first.dispatches[0].wgsl, second.dispatches[0].wgsl);
  EXPECT_NE(first.dispatches[0].uniforms, second.dispatches[0].uniforms);
  EXPECT_EQ(plan_for("ai.onnx.Gemm", {{2048, 256}, {256, 2048}}).dispatches[0].wgsl,
            plan_for("ai.onnx.Gemm", {{2047, 256}, {256, 2048}}).dispatches[0].wgsl);
}

TEST(Plan, SplitsTensorsThatPassABinding) {
  expect_within_limits(plan_for("ai.onnx.Add", {{132, 4000, 1}, {64}}));
  expect_within_limits(plan_for("ai.onnx.Gemm", {{64, 8192}, {8192, 6000}}));
  expect_within_limits(plan_for("ai.onnx.Gemm", {{8192, 64}, {64, 6000}}));
}

TEST(Plan, RefusesWhatPassesABufferWithBothNumbers) {
  EXPECT_TRUE(fails_with("c needs 400000000 bytes, but the device's maxBufferSize is 268435456",
                         [] { plan_for("ai.onnx.Add", {{10000, 1}, {10000}}); }));
}

TEST(Plan, DispatchesNothingForAnEmptyOutput) {
  EXPECT_TRUE(plan_for("ai.onnx.Gemm", {{0, 2}, {2, 3}}).dispatches.empty());
}

}  // namespace
}  // namespace kernelry
