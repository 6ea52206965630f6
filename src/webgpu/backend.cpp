#include "webgpu/backend.h"

#include "core/strided.h"
#include "core/text.h"
#include "core/types.h"
#include "plan/gpu_storage.h"
#include "webgpu/executor.h"
#include "webgpu/storage.h"

namespace kernelry::webgpu {
namespace {

void delete_unless_forked(const Gpu* gpu) {
  if (gpu->alive()) delete gpu;
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(std::unique_ptr<Driver> driver) : gpu_(new Gpu(std::move(driver)), delete_unless_forked) {}

  const Value& info() const override { return gpu_->info(); }
  Tensor upload(const View& host) override { return webgpu::upload(gpu_, host, false); }
  Tensor upload_packed(const View& host) override { return webgpu::upload(gpu_, host, true, true); }
  Layout layout_for(const Layout& host) const override { return compact_layout(host); }

  Tensor allocate(const Layout& dense) override { return webgpu::allocate(gpu_, dense); }

  std::vector<Tensor> download(std::span<const Tensor> tensors, Recycler& memory) override {
    std::vector<Tensor> copies;
    std::vector<Tensor> together;
    std::vector<Tensor> destinations;
    for (const Tensor& tensor : tensors) {
      const bool dense = tensor.layout().is_dense();
      copies.push_back(tensor.on_host() && dense ? tensor : memory.take({tensor.dtype(), tensor.shape()}));
      if (!dense) tensor.read(writable(copies.back()));
      if (!dense || tensor.on_host()) continue;
      together.push_back(tensor);
      destinations.push_back(copies.back());
    }
    read_dense(*gpu_, together, destinations);
    return copies;
  }

  void copy(const Tensor& from, const Tensor& to) override { copy_dense(*gpu_, from, to); }

  bool can_wait() const override { return gpu_->driver->can_wait(); }
  void take_downloads() override { gpu_->driver->take_reads(); }
  void after_downloads(const std::function<void()>& then) override { gpu_->driver->after_reads(then); }

  bool lost() const override { return gpu_->driver->lost(); }

  void trim() override {
    const auto lock = gpu_->lock();
    gpu_->pool.trim(0);
  }

  int64_t shaders_compiled() const override {
    const auto lock = gpu_->lock();
    return gpu_->shaders_compiled;
  }

  size_t stored_size(DType dtype) const override { return size_of(gpu_->stored(dtype)); }
  bool has_type(DType dtype) const override { return dtype != DType::float64 && !is_tiny(dtype); }

  bool takes_view(DType dtype, const Alias& alias) const override {
    return bytes_of(gpu_->stored(dtype), alias.offset) % kGpuAlignment == 0 &&
           std::ranges::all_of(alias.strides, [](int64_t stride) { return stride >= 0; });
  }

  void synchronize() override {
    const auto lock = gpu_->lock();
    gpu_->driver->finish();
  }

  bool reaches(const Tensor& tensor) const override {
    return tensor.on_host() || gpu_storage(tensor).gpu() == gpu_.get();
  }

  std::unique_ptr<Executable> prepare(const Request& request, const Choice& choice) override {
    if (info()["boundsChecks"] == false && !request.package->files->embedded())
      fail("this device runs without bounds checks, so it takes only built-in shaders");
    return make_executable(gpu_, make_plan(request, choice), request);
  }

  const std::shared_ptr<Gpu>& gpu() const { return gpu_; }

 private:
  std::shared_ptr<Gpu> gpu_;
};

}  // namespace

std::shared_ptr<Backend> make_backend(std::unique_ptr<Driver> driver) {
  return std::make_shared<GpuBackend>(std::move(driver));
}

Tensor adopt(Backend& backend, Buffer buffer, const Layout& dense) {
  return {std::make_shared<GpuStorage>(static_cast<GpuBackend&>(backend).gpu(), std::move(buffer)), dense};
}

}  // namespace kernelry::webgpu
