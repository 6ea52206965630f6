#include "webgpu/native/api.h"

#include <dlfcn.h>

#include <cstdlib>

#include "core/text.h"

namespace kernelry::webgpu {
namespace {

std::string library_path() {
  const char* chosen = std::getenv("KERNELRY_WEBGPU_LIBRARY");
  if (chosen != nullptr && *chosen != '\0') return chosen;
  Dl_info self{};
  dladdr(reinterpret_cast<void*>(&library_path), &self);
  const std::string own = self.dli_fname != nullptr ? self.dli_fname : "";
  return own.substr(0, own.rfind('/') + 1) + KERNELRY_WEBGPU_FILE;
}

// Without a desktop session, Mesa's layer for choosing a GPU has nothing to go by and only prints errors.
void silence_mesa() {
  if (std::getenv("XDG_RUNTIME_DIR") != nullptr || std::getenv("MESA_VK_DEVICE_SELECT") != nullptr) return;
  setenv("NODEVICE_SELECT", "1", 0);
}

Api load() {
  silence_mesa();
  const std::string path = library_path();
  void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    fail("the WebGPU library cannot be loaded ({}); KERNELRY_WEBGPU_LIBRARY can name another file", dlerror());
  }
  const auto find = [&]<class Function>(Function& function, const char* name, bool required) {
    function = reinterpret_cast<Function>(dlsym(library, name));
    if (function == nullptr && required) fail("{} is not a WebGPU library: it lacks {}", path, name);
  };
  Api loaded;
#define KERNELRY_FIND(name) find(loaded.name, "wgpu" #name, true);
#define KERNELRY_FIND_RELEASE(type) KERNELRY_FIND(type##Release)
  KERNELRY_WEBGPU_FUNCTIONS(KERNELRY_FIND)
  KERNELRY_WEBGPU_HANDLES(KERNELRY_FIND_RELEASE)
  find(loaded.GetVersion, "wgpuGetVersion", false);
  find(loaded.DeviceCreateShaderModuleTrusted, "wgpuDeviceCreateShaderModuleTrusted", false);
  // Structures changed their layout up to that version, and calling with ours would crash.
  constexpr uint32_t kStableSince = 29;
  const uint32_t major = loaded.GetVersion != nullptr ? loaded.GetVersion() >> 24 : 0;
  if (major != 0 && major < kStableSince)
    fail("{} is wgpu-native {}, but {} or later is needed", path, major, kStableSince);
  return loaded;
}

}  // namespace

const Api& api() {
  static const Api kApi = load();
  return kApi;
}

}  // namespace kernelry::webgpu
