// Tensors in GPU buffers, and their transfers.
#pragma once

#include "core/storage.h"
#include "webgpu/gpu.h"

namespace kernelry::webgpu {

class GpuStorage final : public Storage {
 public:
  GpuStorage(std::shared_ptr<Gpu> gpu, uint64_t bytes);
  // Over a buffer that is not the pool's.
  GpuStorage(std::shared_ptr<Gpu> gpu, Buffer foreign);
  GpuStorage(const GpuStorage&) = delete;
  GpuStorage& operator=(const GpuStorage&) = delete;
  ~GpuStorage() override;

  void read(const Tensor& tensor, void* destination) const override;

  const Gpu* gpu() const { return gpu_.get(); }
  const Buffer& buffer() const { return buffer_; }

 private:
  std::shared_ptr<Gpu> gpu_;
  Buffer buffer_;
  bool pooled_ = true;
};

// Throws unless the tensor starts aligned for a binding and has no negative stride.
Placement placement_of(const Tensor& tensor);

// Whether its buffer has the padding that a binding needs, as all of the pool's do.
bool is_padded(const Tensor& tensor);

// Copies dense tensors to others on the host, with as few waits as their size allows.
void read_dense(Gpu& gpu, std::span<const Tensor> tensors, std::span<const Tensor> destinations);

// Uninitialized. The strides must not be negative.
Tensor allocate(const std::shared_ptr<Gpu>& gpu, const Layout& layout);

// The result is dense, or else has compact_layout(host). Strided input goes through a small buffer.
Tensor upload(const std::shared_ptr<Gpu>& gpu, const View& host, bool dense);

}  // namespace kernelry::webgpu
