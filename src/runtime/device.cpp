#include "kernelry/device.h"

#include <map>
#include <mutex>

#include "core/text.h"
#include "cpu/backend.h"
#include "plan/tuning_file.h"
#include "runtime/arguments.h"
#include "webgpu/backend.h"

namespace kernelry {
namespace {

bool is_hardware(const Device& gpu) { return !gpu.info()["adapterInfo"]["isFallbackAdapter"].truthy(); }

// `open` makes the device of a kind.
template <class Open>
Device best_device(const Open& open) {
  try {
    if (Device gpu = open("webgpu"); is_hardware(gpu)) return gpu;
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): no GPU is no fault here; describe_devices() says why
  }
  return open("cpu");
}

}  // namespace

Device::Device(std::string_view kind, const DeviceOptions& options) {
  if (options.limits != "adapter" && options.limits != "default") {
    fail("limits is '{}', but must be 'adapter' or 'default'", options.limits);
  }
  if (kind == "cpu") {
    backend_ = cpu::open_backend(options);
  } else if (kind == "webgpu") {
    backend_ = webgpu::make_backend(webgpu::open_driver(options));
  } else if (kind == "auto") {
    *this = best_device([&](std::string_view chosen) {
      return Device(chosen, {options.threads, options.isa, options.limits, "none"});
    });
  } else {
    fail("the device is '{}', but must be 'cpu', 'webgpu' or 'auto'", kind);
  }
  read_tuning(options.tuning, info(), backend_->tuning());
}

Device Device::shared(std::string_view kind) {
  static std::recursive_mutex mutex;
  // Never destroyed: at exit, a GPU's driver may be gone before it.
  static auto& devices = *new std::map<std::string, Device, std::less<>>();
  const std::scoped_lock lock(mutex);
  if (const auto found = devices.find(kind); found != devices.end() && !found->second.backend().lost())
    return found->second;
  return devices.insert_or_assign(std::string(kind), kind == "auto" ? best_device(shared) : Device(kind)).first->second;
}

const std::string& Device::kind() const { return info()["kind"].as_string(); }
const Value& Device::info() const { return backend_->info(); }
void Device::synchronize() const { backend_->synchronize(); }
int64_t Device::shaders_compiled() const { return backend_->shaders_compiled(); }

Tensor Device::tensor(const View& host) const {
  check_memory("the tensor", host.data, host);
  return backend_->upload(host);
}

List describe_devices() {
  List devices;
  for (const char* kind : {"cpu", "webgpu"}) {
    try {
      devices.push_back(Device::shared(kind).info());
    } catch (const Error& error) {
      devices.emplace_back(Dict{{"kind", kind}, {"error", error.what()}});
    }
  }
  return devices;
}

}  // namespace kernelry
