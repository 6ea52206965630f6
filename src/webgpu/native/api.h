// The functions of webgpu.h, loaded at run time so that a machine without the library still runs on the CPU.
#pragma once

#include <webgpu.h>
#include <wgpu.h>

#include <memory>
#include <string>
#include <string_view>

namespace kernelry::webgpu {

// clang-format off
#define KERNELRY_WEBGPU_HANDLES(X) \
  X(Instance) X(Adapter) X(Device) X(Queue) X(Buffer) X(ShaderModule) X(BindGroupLayout) X(PipelineLayout) \
  X(ComputePipeline) X(BindGroup) X(CommandEncoder) X(ComputePassEncoder) X(CommandBuffer)

#define KERNELRY_WEBGPU_FUNCTIONS(X) \
  X(CreateInstance) X(InstanceRequestAdapter) X(InstanceProcessEvents) \
  X(AdapterGetInfo) X(AdapterInfoFreeMembers) X(AdapterGetLimits) X(AdapterHasFeature) X(AdapterRequestDevice) \
  X(DeviceGetLimits) X(DeviceGetQueue) X(DeviceCreateBuffer) X(DeviceCreateShaderModule) \
  X(DeviceCreateBindGroupLayout) X(DeviceCreatePipelineLayout) X(DeviceCreateComputePipeline) \
  X(DeviceCreateBindGroup) X(DeviceCreateCommandEncoder) \
  X(CommandEncoderBeginComputePass) X(CommandEncoderCopyBufferToBuffer) X(CommandEncoderFinish) \
  X(ComputePassEncoderSetPipeline) X(ComputePassEncoderSetBindGroup) X(ComputePassEncoderDispatchWorkgroups) \
  X(ComputePassEncoderEnd) X(QueueSubmit) X(QueueWriteBuffer) X(QueueOnSubmittedWorkDone) \
  X(BufferMapAsync) X(BufferGetConstMappedRange) X(BufferUnmap)
// clang-format on

struct Api {
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define KERNELRY_MEMBER(name) decltype(&wgpu##name) name = nullptr;
#define KERNELRY_RELEASE_MEMBER(type) KERNELRY_MEMBER(type##Release)
  KERNELRY_WEBGPU_FUNCTIONS(KERNELRY_MEMBER)
  KERNELRY_WEBGPU_HANDLES(KERNELRY_RELEASE_MEMBER)
  // wgpu-native's own; null in another implementation.
  KERNELRY_MEMBER(GetVersion)
  KERNELRY_MEMBER(DeviceCreateShaderModuleTrusted)
#undef KERNELRY_RELEASE_MEMBER
#undef KERNELRY_MEMBER
  // NOLINTEND(bugprone-macro-parentheses)
};

// Loads the library at the first call: the file that KERNELRY_WEBGPU_LIBRARY names, else the wgpu-native that was
// installed beside kernelry. Throws when it cannot.
const Api& api();

struct Release {
#define KERNELRY_RELEASE(type) \
  void operator()(WGPU##type handle) const { api().type##Release(handle); }
  KERNELRY_WEBGPU_HANDLES(KERNELRY_RELEASE)
#undef KERNELRY_RELEASE
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Release>;

inline WGPUStringView string_view_of(std::string_view text) { return {text.data(), text.size()}; }

inline std::string string_of(WGPUStringView text) {
  if (text.data == nullptr) return "";
  return text.length == WGPU_STRLEN ? std::string(text.data) : std::string(text.data, text.length);
}

}  // namespace kernelry::webgpu
