#include "webgpu/backend.h"

#include "core/strided.h"
#include "webgpu/executor.h"
#include "webgpu/storage.h"

namespace kernelry::webgpu {
namespace {

void delete_unless_forked(const Gpu* gpu) {
  if (gpu->alive()) delete gpu;
}

class GpuBackend final : public Backend {
 public:
  explicit GpuBackend(bool default_limits) : gpu_(new Gpu(default_limits), delete_unless_forked) {}

  const Value& info() const override { return gpu_->connection.info(); }
  Tensor upload(const View& host) override { return webgpu::upload(gpu_, host, false); }
  Layout layout_for(const Layout& host) const override { return compact_layout(host); }

  void synchronize() override {
    const auto lock = gpu_->lock();
    gpu_->stream.finish();
  }

  bool reaches(const Tensor& tensor) const override {
    return tensor.on_host() || static_cast<const GpuStorage&>(*tensor.storage()).gpu() == gpu_.get();
  }

  std::unique_ptr<Executable> prepare(const Request& request, const Choice& choice) override {
    return make_executable(gpu_, make_plan(request, choice), request.outputs);
  }

 private:
  std::shared_ptr<Gpu> gpu_;
};

}  // namespace

std::shared_ptr<Backend> open_backend(const DeviceOptions& options) {
  return std::make_shared<GpuBackend>(options.limits == "default");
}

}  // namespace kernelry::webgpu
