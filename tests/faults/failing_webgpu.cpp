// wgpu-native with faults on demand, for tests/python/test_faults.py. All other functions are the real library's.
#include <dlfcn.h>
#include <webgpu.h>

namespace {

WGPUDevice newest = nullptr;
int allocations_until_failure = -1;

template <class Function>
Function* real(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

}  // namespace

extern "C" {

void lose_device() { wgpuDeviceDestroy(newest); }

// From then on all fail, until this is given -1.
void fail_allocations_after(int count) { allocations_until_failure = count; }

WGPUBuffer wgpuDeviceCreateBuffer(WGPUDevice device, const WGPUBufferDescriptor* descriptor) {
  newest = device;
  WGPUBufferDescriptor asked = *descriptor;
  if (allocations_until_failure == 0) asked.size = uint64_t{1} << 62;
  if (allocations_until_failure > 0) --allocations_until_failure;
  return real<decltype(wgpuDeviceCreateBuffer)>("wgpuDeviceCreateBuffer")(device, &asked);
}
}
