// The back end's own shaders, which read one buffer and write another.
#pragma once

#include "webgpu/gpu.h"

namespace kernelry::webgpu {

inline constexpr int64_t kHelperThreads = 256;

// Starts to compile that file of kernels/common.
inline std::shared_ptr<const Object> compile_helper(Gpu& gpu, const std::string& name) {
  const PackageFiles files(PackageFiles::Origin::embedded, "common");
  Dispatch dispatch;
  dispatch.id = name;
  dispatch.wgsl = files.render(name + ".wgsl.jinja", jinja::Scope(nullptr, {{"threads", kHelperThreads}}));
  dispatch.bindings = {{Binding::Source::input}, {Binding::Source::output, 0, 0, 0, true}};
  Plan plan;
  plan.trusted = true;
  ++gpu.shaders_compiled;
  return gpu.driver->compile(dispatch, plan);
}

}  // namespace kernelry::webgpu
