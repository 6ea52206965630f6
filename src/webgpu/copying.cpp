#include "webgpu/copying.h"

#include "core/arithmetic.h"
#include "core/cache_key.h"
#include "plan/gpu_storage.h"
#include "webgpu/helper_shader.h"

namespace kernelry::webgpu {
namespace {

constexpr uint64_t kVectorBytes = 16;
constexpr uint64_t kFewBytes = 1 << 20;
// Of one dispatch: its workgroups fit along x.
constexpr int64_t kMaxCopiedBytes = int64_t{1} << 27;

void dispatch_copy(Gpu& gpu, const Placement& from, const Placement& to) {
  std::string key = "copy";
  append_bytes(key, std::array<uint64_t, 5>{reinterpret_cast<uintptr_t>(from.buffer), from.offset,
                                            reinterpret_cast<uintptr_t>(to.buffer), to.offset, to.bytes});
  const auto* group = gpu.bind_groups.find(key);
  if (group == nullptr) group = &gpu.bind_groups.insert(key, gpu.driver->bind(*gpu.copying, std::array{from, to}));
  const auto workgroups =
      static_cast<uint32_t>(ceil_div(static_cast<int64_t>(to.bytes / kVectorBytes), kHelperThreads));
  gpu.driver->dispatch(*gpu.copying, **group, {workgroups, 1, 1});
}

}  // namespace

void copy_words(Gpu& gpu, const Placement& from, const Placement& to) {
  // In a browser the shader would not be ready in time.
  if (from.bytes < kFewBytes || !gpu.driver->can_wait()) return gpu.driver->copy(from, to);
  if (!gpu.copying) gpu.copying = compile_helper(gpu, "copy");
  const uint64_t step =
      4 * binding_elements(DType::uint32, kMaxCopiedBytes, gpu.info()) / kGpuAlignment * kGpuAlignment;
  const uint64_t whole = from.bytes / kVectorBytes * kVectorBytes;
  for (uint64_t first = 0; first < whole; first += step) {
    const uint64_t bytes = std::min(step, whole - first);
    dispatch_copy(gpu, {from.buffer, from.offset + first, bytes}, {to.buffer, to.offset + first, bytes});
  }
  if (const uint64_t rest = from.bytes - whole; rest > 0)
    gpu.driver->copy({from.buffer, from.offset + whole, rest}, {to.buffer, to.offset + whole, rest});
}

}  // namespace kernelry::webgpu
