#include "webgpu/native/connection.h"

#include <chrono>
#include <thread>

#include "core/text.h"

namespace kernelry::webgpu {
namespace {

thread_local std::string* own_errors = nullptr;

// What an asynchronous request gives.
template <class Handle>
struct Answer {
  Handle handle = nullptr;
  std::string message;
  bool arrived = false;

  template <class Status>
  static void receive(Status /*status*/, Handle handle, WGPUStringView message, void* self, void* /*unused*/) {
    *static_cast<Answer*>(self) = {handle, string_of(message), true};
  }
};

Owned<WGPUInstance> create_instance() {
  // Left alone, wgpu-native also tries OpenGL, which is slow to probe and lacks what the shaders need.
  WGPUInstanceExtras extras{};  // NOLINT(bugprone-invalid-enum-default-initialization): sType is set next
  extras.chain.sType = static_cast<WGPUSType>(WGPUSType_InstanceExtras);
  extras.backends = WGPUInstanceBackend_Primary;
  WGPUInstanceDescriptor descriptor = WGPU_INSTANCE_DESCRIPTOR_INIT;
  if (api().GetVersion != nullptr) descriptor.nextInChain = &extras.chain;
  Owned<WGPUInstance> instance(api().CreateInstance(&descriptor));
  if (!instance) fail("the WebGPU library cannot create an instance");
  return instance;
}

Dict limits_of(const WGPULimits& limits) {
  // Shaders index with 32 bits, and some drivers treat those as signed bytes.
  constexpr uint64_t kMaxBinding = (uint64_t{1} << 31) - 256;
  constexpr uint64_t kMaxBuffer = uint64_t{1} << 48;
  return {{"maxBufferSize", std::min(limits.maxBufferSize, kMaxBuffer)},
          {"maxStorageBufferBindingSize", std::min(limits.maxStorageBufferBindingSize, kMaxBinding)},
          {"maxStorageBuffersPerShaderStage", limits.maxStorageBuffersPerShaderStage},
          {"maxUniformBuffersPerShaderStage", limits.maxUniformBuffersPerShaderStage},
          {"maxUniformBufferBindingSize", std::min(limits.maxUniformBufferBindingSize, kMaxBinding)},
          {"maxComputeWorkgroupStorageSize", limits.maxComputeWorkgroupStorageSize},
          {"maxComputeInvocationsPerWorkgroup", limits.maxComputeInvocationsPerWorkgroup},
          {"maxComputeWorkgroupSizeX", limits.maxComputeWorkgroupSizeX},
          {"maxComputeWorkgroupSizeY", limits.maxComputeWorkgroupSizeY},
          {"maxComputeWorkgroupSizeZ", limits.maxComputeWorkgroupSizeZ},
          {"maxComputeWorkgroupsPerDimension", limits.maxComputeWorkgroupsPerDimension}};
}

// The names that browsers use.
std::string vendor_name(uint32_t pci_id) {
  switch (pci_id) {
    case 0x10DE: return "nvidia";
    case 0x1002: return "amd";
    case 0x8086: return "intel";
    case 0x106B: return "apple";
    case 0x13B5: return "arm";
    case 0x5143: return "qualcomm";
    case 0x10005: return "mesa";
    default: return "";
  }
}

}  // namespace

ThreadErrors::ThreadErrors() { own_errors = &first_; }
ThreadErrors::~ThreadErrors() { own_errors = nullptr; }

void ThreadErrors::check(std::string_view doing) const {
  if (!first_.empty()) fail("{}: {}", doing, first_);
}

Connection::Connection(bool default_limits) : instance_(create_instance()) {
  open_adapter();
  // The Vulkan loader unloads a driver with its last instance, and NVIDIA's can be loaded only some thirty times.
  [[maybe_unused]] static const auto* const kKeepsTheDriver = create_instance().release();
  open_device(default_limits);
}

void Connection::open_adapter() {
  WGPURequestAdapterOptions options = WGPU_REQUEST_ADAPTER_OPTIONS_INIT;
  options.powerPreference = WGPUPowerPreference_HighPerformance;
  Answer<WGPUAdapter> answer;
  api().InstanceRequestAdapter(
      instance_.get(), &options,
      {nullptr, WGPUCallbackMode_AllowProcessEvents, Answer<WGPUAdapter>::receive, &answer, nullptr});
  wait([&] { return answer.arrived; });
  adapter_.reset(answer.handle);
  if (adapter_) return;
  fail(
      "WebGPU found no adapter. On Linux it needs the Vulkan loader (libvulkan1) and a Vulkan driver: the GPU's, or "
      "mesa-vulkan-drivers for one in software");
}

void Connection::open_device(bool default_limits) {
  WGPUDeviceDescriptor descriptor = WGPU_DEVICE_DESCRIPTOR_INIT;
  WGPULimits limits = WGPU_LIMITS_INIT;
  std::vector<WGPUFeatureName> required;
  List features;
  const auto ask_for = [&](WGPUFeatureName feature, std::string_view name) {
    if (api().AdapterHasFeature(adapter_.get(), feature) == 0) return;
    required.push_back(feature);
    features.emplace_back(name);
  };
  if (!default_limits) {
    api().AdapterGetLimits(adapter_.get(), &limits);
    descriptor.requiredLimits = &limits;
    ask_for(WGPUFeatureName_ShaderF16, "shader-f16");
    // wgpu-native's differ from the standard's in that shaders must not enable them.
    if (api().GetVersion != nullptr)
      ask_for(static_cast<WGPUFeatureName>(WGPUNativeFeature_Subgroup), "wgpu-subgroups");
    if (api().GetVersion == nullptr) ask_for(WGPUFeatureName_Subgroups, "subgroups");
  }
  descriptor.requiredFeatures = required.data();
  descriptor.requiredFeatureCount = features.size();
  descriptor.uncapturedErrorCallbackInfo.userdata1 = &error_;
  descriptor.uncapturedErrorCallbackInfo.callback = [](const WGPUDevice*, WGPUErrorType, WGPUStringView message,
                                                       void* error, void*) {
    // Later errors only follow from the first.
    std::string& first = own_errors != nullptr ? *own_errors : *static_cast<std::string*>(error);
    if (first.empty()) first = string_of(message);
  };
  descriptor.deviceLostCallbackInfo = {
      nullptr, WGPUCallbackMode_AllowProcessEvents,
      [](const WGPUDevice*, WGPUDeviceLostReason, WGPUStringView message, void* self, void*) {
        static_cast<Connection*>(self)->mark_lost("the driver says: " + string_of(message));
      },
      this, nullptr};
  Answer<WGPUDevice> answer;
  api().AdapterRequestDevice(
      adapter_.get(), &descriptor,
      {nullptr, WGPUCallbackMode_AllowProcessEvents, Answer<WGPUDevice>::receive, &answer, nullptr});
  wait([&] { return answer.arrived; });
  device_.reset(answer.handle);
  if (!device_) fail("the WebGPU adapter gave no device: {}", answer.message);
  queue_.reset(api().DeviceGetQueue(device()));
  describe(features);
}

void Connection::describe(const List& features) {
  WGPULimits limits = WGPU_LIMITS_INIT;
  api().DeviceGetLimits(device(), &limits);
  WGPUAdapterInfo adapter = WGPU_ADAPTER_INFO_INIT;
  api().AdapterGetInfo(adapter_.get(), &adapter);
  info_ = Dict{{"kind", "webgpu"},
               {"name", string_of(adapter.device)},
               {"adapterInfo", Dict{{"vendor", vendor_name(adapter.vendorID)},
                                    {"architecture", string_of(adapter.architecture)},
                                    {"description", string_of(adapter.description)},
                                    {"subgroupMinSize", adapter.subgroupMinSize},
                                    {"subgroupMaxSize", adapter.subgroupMaxSize},
                                    {"isFallbackAdapter", adapter.adapterType == WGPUAdapterType_CPU}}},
               {"features", features},
               // wgpu-native cannot be asked, but both it and Dawn have this.
               {"wgslLanguageFeatures", List{"packed_4x8_integer_dot_product"}},
               {"limits", limits_of(limits)}};
  api().AdapterInfoFreeMembers(adapter);
}

Owned<WGPUBuffer> Connection::create_buffer(uint64_t bytes, WGPUBufferUsage usage) {
  WGPUBufferDescriptor descriptor = WGPU_BUFFER_DESCRIPTOR_INIT;
  descriptor.size = bytes;
  descriptor.usage = usage | WGPUBufferUsage_CopyDst;
  Owned<WGPUBuffer> buffer(api().DeviceCreateBuffer(device(), &descriptor));
  check(formatted("cannot allocate {} bytes on the GPU", bytes));
  return buffer;
}

void Connection::mark_lost(const std::string& reason) {
  if (lost_) return;
  why_lost_ = reason;
  lost_ = true;
}

void Connection::check(std::string_view doing) {
  if (lost_) fail("the WebGPU device is lost; {}", why_lost_);
  if (!error_.empty()) fail("{}: {}", doing, std::exchange(error_, {}));
}

void Connection::wait(const std::function<bool()>& done) {
  // Short waits stay prompt, and long ones leave the core to others, a software GPU among them.
  const auto patience = std::chrono::steady_clock::now() + std::chrono::milliseconds(1);
  while (!done()) {
    poll();
    if (done()) return;
    if (std::chrono::steady_clock::now() < patience) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::chrono::microseconds(20));
    }
  }
}

}  // namespace kernelry::webgpu
