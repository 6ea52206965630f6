#include "webgpu/native/shaders.h"

#include "core/text.h"
#include "webgpu/native/workgroup_memory.h"

namespace kernelry::webgpu {
namespace {

// Explicit, because an automatic layout drops the bindings that a shader does not use.
Owned<WGPUBindGroupLayout> create_layout(WGPUDevice device, const Dispatch& dispatch) {
  std::vector<WGPUBindGroupLayoutEntry> entries;
  for (const Binding& binding : dispatch.bindings) {
    WGPUBindGroupLayoutEntry entry{};
    entry.binding = static_cast<uint32_t>(entries.size());
    entry.visibility = WGPUShaderStage_Compute;
    entry.buffer.type = binding.writable ? WGPUBufferBindingType_Storage : WGPUBufferBindingType_ReadOnlyStorage;
    if (binding.source == Binding::Source::uniforms) entry.buffer.type = WGPUBufferBindingType_Uniform;
    entries.push_back(entry);
  }
  WGPUBindGroupLayoutDescriptor descriptor = WGPU_BIND_GROUP_LAYOUT_DESCRIPTOR_INIT;
  descriptor.entryCount = entries.size();
  descriptor.entries = entries.data();
  return Owned<WGPUBindGroupLayout>(api().DeviceCreateBindGroupLayout(device, &descriptor));
}

Owned<WGPUShaderModule> create_module(WGPUDevice device, const std::string& id, const std::string& wgsl, bool trusted) {
  WGPUShaderSourceWGSL source = WGPU_SHADER_SOURCE_WGSL_INIT;
  source.code = string_view_of(wgsl);
  const WGPUShaderModuleDescriptor descriptor{&source.chain, string_view_of(id)};
  const auto unchecked = trusted ? api().DeviceCreateShaderModuleTrusted : nullptr;
  return Owned<WGPUShaderModule>(unchecked != nullptr ? unchecked(device, &descriptor, WGPUShaderRuntimeChecks_None)
                                                      : api().DeviceCreateShaderModule(device, &descriptor));
}

}  // namespace

Pipeline compile_pipeline(WGPUDevice device, const Dispatch& dispatch, bool trusted) {
  const ThreadErrors errors;
  const std::string doing = formatted("the shader {} does not compile", dispatch.id);
  Owned<WGPUShaderModule> module = create_module(device, dispatch.id, dispatch.wgsl, trusted);
  errors.check(doing);
  if (!trusted && api().GetVersion != nullptr) {
    WGPULimits limits = WGPU_LIMITS_INIT;
    api().DeviceGetLimits(device, &limits);
    const auto mend = [&] { return with_workgroup_memory_rules(dispatch.wgsl, limits.maxComputeWorkgroupStorageSize); };
    if (const auto mended = in_context(doing, mend)) module = create_module(device, dispatch.id, *mended, false);
  }
  Pipeline pipeline{create_layout(device, dispatch), nullptr};
  errors.check(doing);

  WGPUBindGroupLayout group = pipeline.layout.get();
  WGPUPipelineLayoutDescriptor groups = WGPU_PIPELINE_LAYOUT_DESCRIPTOR_INIT;
  groups.bindGroupLayoutCount = 1;
  groups.bindGroupLayouts = &group;
  const Owned<WGPUPipelineLayout> layout(api().DeviceCreatePipelineLayout(device, &groups));

  WGPUComputePipelineDescriptor descriptor = WGPU_COMPUTE_PIPELINE_DESCRIPTOR_INIT;
  descriptor.layout = layout.get();
  descriptor.compute.module = module.get();
  descriptor.compute.entryPoint = string_view_of("main");
  pipeline.handle.reset(api().DeviceCreateComputePipeline(device, &descriptor));
  errors.check(doing);
  return pipeline;
}

}  // namespace kernelry::webgpu
