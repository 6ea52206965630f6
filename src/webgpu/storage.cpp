#include "webgpu/storage.h"

#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/strided.h"
#include "plan/gpu_storage.h"
#include "webgpu/copying.h"
#include "webgpu/packing.h"

namespace kernelry::webgpu {
namespace {

// The elements of one transfer. A read waits for the GPU, so it takes more at once.
constexpr int64_t kChunk = int64_t{1} << 21;
constexpr int64_t kUploadChunk = int64_t{1} << 19;

// Copies move whole words, which an odd count of float16 does not fill.
size_t word_bytes(DType stored, int64_t count) { return round_up(static_cast<int64_t>(bytes_of(stored, count)), 4); }

}  // namespace

GpuStorage::GpuStorage(std::shared_ptr<Gpu> gpu, uint64_t bytes, bool packed) : gpu_(std::move(gpu)), packed_(packed) {
  const auto lock = gpu_->lock();
  buffer_ = gpu_->pool.take(bytes);
}

GpuStorage::GpuStorage(std::shared_ptr<Gpu> gpu, Buffer foreign)
    : gpu_(std::move(gpu)), buffer_(std::move(foreign)), pooled_(false) {
  twins_.foreign = true;
}

GpuStorage::~GpuStorage() {  // NOLINT(bugprone-exception-escape): lock() throws only when not alive
  if (!gpu_->alive()) {
    std::ignore = buffer_.handle.release();
    return;
  }
  const auto lock = gpu_->lock();
  pooled_ ? gpu_->pool.give_back(std::move(buffer_)) : gpu_->bind_groups.clear();
}

DType GpuStorage::stored(DType dtype) const { return packed_ ? dtype : gpu_->stored(dtype); }

void GpuStorage::read(const Tensor& tensor, void* destination) const {
  if (!gpu_->driver->can_wait()) fail("this needs a tensor's elements at once, but they are on the GPU");
  if (packed_) fail("this needs a tensor's elements, but they are packed for a kernel on the GPU");
  if (tensor.layout().is_dense()) {
    const Tensor target = borrowed_tensor(View(destination, tensor.layout()));
    return read_dense(*gpu_, {&tensor, 1}, {&target, 1});
  }
  const int64_t count = extent_of(tensor.shape(), tensor.layout().strides).end;
  const HostBuffer copy(bytes_of(tensor.dtype(), count));
  read(Tensor(tensor.storage(), Layout(tensor.dtype(), {count}), tensor.offset()), copy.data());
  copy_elements(View(copy.data(), tensor.layout()), tensor.dtype(), destination);
}

void read_dense(Gpu& gpu, std::span<const Tensor> tensors, std::span<const Tensor> destinations) {
  const auto lock = gpu.lock();
  std::vector<Placement> parts;
  std::vector<Tensor> targets;
  int64_t gathered = 0;
  const auto fetch = [&] {
    gpu.driver->read(parts, [&gpu, targets](size_t i, const void* data) {
      const MutableView target = writable(targets[i]);
      copy_elements(View(data, Layout(gpu.stored(target.dtype), target.shape)), target.dtype, target.data);
    });
    parts.clear();
    targets.clear();
    gathered = 0;
  };
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DType dtype = tensors[i].dtype();
    const DType stored = gpu.stored(dtype);
    const Placement from = placement_of(tensors[i]);
    for (int64_t first = 0, count = tensors[i].shape().count(); first < count; first += kChunk) {
      const int64_t length = std::min(kChunk, count - first);
      if (gathered + length > kChunk) fetch();
      parts.push_back({from.buffer, from.offset + bytes_of(stored, first), word_bytes(stored, length)});
      targets.emplace_back(destinations[i].storage(), Layout(dtype, {length}), destinations[i].offset() + first);
      gathered += length;
    }
  }
  if (!parts.empty()) fetch();
}

void copy_dense(Gpu& gpu, const Tensor& from, const Tensor& to) {
  const auto lock = gpu.lock();
  if (to.on_host()) {
    read_dense(gpu, {&from, 1}, {&to, 1});
    host_storage(to)->forget_packed();
  } else if (to.storage() != from.storage()) {
    copy_words(gpu, placement_of(from), placement_of(to));
    note_written(gpu, gpu_storage(to));
  }
}

Placement placement_of(const Tensor& tensor) {
  const GpuStorage& storage = gpu_storage(tensor);
  const DType stored = storage.stored(tensor.dtype());
  const Extent extent = extent_of(tensor.shape(), tensor.layout().strides);
  const uint64_t offset = bytes_of(stored, tensor.offset());
  if (offset % kGpuAlignment != 0 || extent.first < 0) {
    fail("a tensor on the GPU must start at a multiple of {} bytes and have no negative stride", kGpuAlignment);
  }
  return {storage.buffer().handle.get(), offset, word_bytes(stored, extent.end)};
}

bool is_padded(const Tensor& tensor) {
  const Placement placement = placement_of(tensor);
  const int64_t end =
      round_up(static_cast<int64_t>(placement.offset + std::max<uint64_t>(placement.bytes, 1)), kGpuPadding);
  return gpu_storage(tensor).buffer().bytes >= end;
}

Tensor allocate(const std::shared_ptr<Gpu>& gpu, const Layout& layout, bool packed) {
  const DType stored = packed ? layout.dtype : gpu->stored(layout.dtype);
  return {std::make_shared<GpuStorage>(gpu, bytes_of(stored, extent_of(layout.shape, layout.strides).end), packed),
          layout};
}

Tensor upload(const std::shared_ptr<Gpu>& gpu, const View& host, bool dense, bool packed) {
  const auto lock = gpu->lock();
  Tensor tensor = allocate(gpu, dense ? Layout(host.dtype, host.shape) : compact_layout(host), packed);
  const DType stored = gpu_storage(tensor).stored(host.dtype);
  const View source = dense ? host : in_compact_order(host);
  const int64_t count = source.shape.count();
  HostBuffer gathered;
  for (int64_t first = 0; first < count; first += kUploadChunk) {
    const int64_t length = std::min(kUploadChunk, count - first);
    const size_t bytes = word_bytes(stored, length);
    const bool as_it_is = stored == host.dtype && source.is_dense() && bytes == bytes_of(stored, length);
    if (!as_it_is) {
      if (gathered.size() < bytes) gathered = HostBuffer(bytes);
      static_cast<uint32_t*>(gathered.data())[bytes / 4 - 1] = 0;
      copy_elements(source, first, length, stored, gathered.data());
    }
    gpu->driver->write({gpu_storage(tensor).buffer().handle.get(), bytes_of(stored, first), bytes},
                       as_it_is ? advance(source.data, first, stored) : gathered.data());
  }
  return tensor;
}

}  // namespace kernelry::webgpu
