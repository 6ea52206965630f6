#include "webgpu/repeat.h"

#include "webgpu/packing.h"

namespace kernelry::webgpu {
namespace {

struct GpuRepeat final : Repeat {
  bool run() const override {
    const auto lock = gpu->lock();
    if (std::ranges::any_of(dispatches, [](const BoundDispatch& one) { return one.group.expired(); })) return false;
    for (const BoundDispatch& one : dispatches) gpu->driver->dispatch(*one.pipeline, *one.group.lock(), one.workgroups);
    for (GpuStorage* storage : written) note_written(*gpu, *storage);
    return true;
  }

  void append(const Repeat& later) override {
    const auto& other = static_cast<const GpuRepeat&>(later);
    dispatches.insert(dispatches.end(), other.dispatches.begin(), other.dispatches.end());
    written.insert(written.end(), other.written.begin(), other.written.end());
    kept.insert(kept.end(), other.kept.begin(), other.kept.end());
  }

  void keep_alive(std::shared_ptr<const void> memory) override { kept.push_back(std::move(memory)); }

  std::shared_ptr<Gpu> gpu;
  std::vector<BoundDispatch> dispatches;
  std::vector<GpuStorage*> written;
  std::vector<std::shared_ptr<const void>> kept;
};

}  // namespace

std::unique_ptr<Repeat> make_repeat(std::shared_ptr<Gpu> gpu, std::vector<BoundDispatch> dispatches,
                                    const std::vector<Tensor>& written, std::shared_ptr<const void> intermediates) {
  auto repeat = std::make_unique<GpuRepeat>();
  repeat->gpu = std::move(gpu);
  repeat->dispatches = std::move(dispatches);
  for (const Tensor& tensor : written) repeat->written.push_back(&gpu_storage(tensor));
  repeat->keep_alive(std::move(intermediates));
  return repeat;
}

}  // namespace kernelry::webgpu
