// Tensors in GPU buffers, and their transfers.
#pragma once

#include "core/storage.h"
#include "webgpu/gpu.h"

namespace kernelry::webgpu {

class GpuStorage final : public Storage {
 public:
  // The packed copies of its tensors; see packing.h.
  struct Twins {
    std::map<std::pair<uint64_t, uint64_t>, Tensor> kept;  // by the offset and the size of the original
    bool foreign = false;                                  // others may write the buffer, so none can be kept
    bool written = false;                                  // by a call
  };

  GpuStorage(std::shared_ptr<Gpu> gpu, uint64_t bytes, bool packed);
  // Over a buffer that is not the pool's.
  GpuStorage(std::shared_ptr<Gpu> gpu, Buffer foreign);
  GpuStorage(const GpuStorage&) = delete;
  GpuStorage& operator=(const GpuStorage&) = delete;
  ~GpuStorage() override;

  void read(const Tensor& tensor, void* destination) const override;

  const Gpu* gpu() const { return gpu_.get(); }
  const Buffer& buffer() const { return buffer_; }
  // Whether its elements are bytes that lie four to a word. Only packed ports take such a tensor.
  bool packed() const { return packed_; }
  DType stored(DType dtype) const;
  Twins& twins() { return twins_; }

 private:
  std::shared_ptr<Gpu> gpu_;
  Buffer buffer_;
  bool pooled_ = true;
  bool packed_ = false;
  Twins twins_;
};

// Of a tensor that is not on the host.
inline GpuStorage& gpu_storage(const Tensor& tensor) { return static_cast<GpuStorage&>(*tensor.storage()); }

// Throws unless the tensor starts aligned for a binding and has no negative stride.
Placement placement_of(const Tensor& tensor);

// Whether its buffer has the padding that a binding needs, as all of the pool's do.
bool is_padded(const Tensor& tensor);

// Copies dense tensors to others on the host, with as few waits as their size allows.
void read_dense(Gpu& gpu, std::span<const Tensor> tensors, std::span<const Tensor> destinations);

// To a tensor of the same shape, on the GPU or on the host.
void copy_dense(Gpu& gpu, const Tensor& from, const Tensor& to);

// Uninitialized. The strides must not be negative.
Tensor allocate(const std::shared_ptr<Gpu>& gpu, const Layout& layout, bool packed = false);

// The result is dense, or else has compact_layout(host). Strided input goes through a small buffer.
Tensor upload(const std::shared_ptr<Gpu>& gpu, const View& host, bool dense, bool packed = false);

}  // namespace kernelry::webgpu
