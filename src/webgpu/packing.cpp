#include "webgpu/packing.h"

#include "core/arithmetic.h"
#include "plan/gpu_storage.h"
#include "webgpu/helper_shader.h"

namespace kernelry::webgpu {
namespace {

// Of one dispatch: its workgroups fit along x.
constexpr int64_t kMaxSlotBytes = int64_t{1} << 27;

bool is_recorded(const Tensor& tensor) { return gpu_storage(tensor).buffer().handle->recorded(); }

// `twin` has the layout of the tensor that starts at `slots`.
void pack(Gpu& gpu, const Placement& slots, const Tensor& twin) {
  const Object& pipeline = packing_pipeline(gpu);
  const Placement words = placement_of(twin);
  const uint64_t step = binding_elements(DType::uint8, kMaxSlotBytes, gpu.info()) / kGpuAlignment * kGpuAlignment;
  if (step == 0) fail("the device's maxStorageBufferBindingSize is too small to pack bytes");
  for (uint64_t first = 0; first < words.bytes; first += step) {
    const uint64_t bytes = std::min(step, words.bytes - first);
    const std::array<Placement, 2> entries{
        {{slots.buffer, slots.offset + 4 * first, 4 * bytes}, {words.buffer, first, bytes}}};
    const auto groups = static_cast<uint32_t>(ceil_div(static_cast<int64_t>(bytes), 4 * kHelperThreads));
    gpu.driver->dispatch(pipeline, *gpu.driver->bind(pipeline, entries), {groups, 1, 1});
  }
}

}  // namespace

const Object& packing_pipeline(Gpu& gpu) {
  if (!gpu.packing) gpu.packing = compile_helper(gpu, "pack");
  return *gpu.packing;
}

Tensor packed_twin(const std::shared_ptr<Gpu>& gpu, const Tensor& tensor) {
  GpuStorage& storage = gpu_storage(tensor);
  if (storage.packed()) return tensor;
  const Placement slots = placement_of(tensor);
  GpuStorage::Twins& twins = storage.twins();
  const std::pair place(slots.offset, slots.bytes);
  if (const auto found = twins.kept.find(place); found != twins.kept.end())
    return {found->second.storage(), tensor.layout()};
  Tensor twin = allocate(gpu, tensor.layout(), true);
  pack(*gpu, slots, twin);
  // A recording that is run again writes without notice.
  if (!twins.foreign && !(twins.written && is_recorded(tensor))) twins.kept.emplace(place, twin);
  return twin;
}

void note_written(Gpu& gpu, GpuStorage& storage) {
  GpuStorage::Twins& twins = storage.twins();
  twins.written = true;
  // A recording goes on reading the twin that it was made with.
  std::erase_if(twins.kept, [](const auto& entry) { return !is_recorded(entry.second); });
  for (const auto& [place, twin] : twins.kept) pack(gpu, {storage.buffer().handle.get(), place.first}, twin);
}

}  // namespace kernelry::webgpu
