#include "webgpu/storage.h"

#include "core/arithmetic.h"
#include "core/copy.h"
#include "core/strided.h"
#include "plan/gpu_storage.h"

namespace kernelry::webgpu {
namespace {

// The elements of one transfer. A read waits for the GPU, so it takes more at once.
constexpr int64_t kChunk = int64_t{1} << 21;
constexpr int64_t kUploadChunk = int64_t{1} << 19;

// Copies move whole words, which an odd count of float16 does not fill.
size_t word_bytes(DType stored, int64_t count) { return round_up(static_cast<int64_t>(bytes_of(stored, count)), 4); }

const GpuStorage& storage_of(const Tensor& tensor) { return static_cast<const GpuStorage&>(*tensor.storage()); }

}  // namespace

GpuStorage::GpuStorage(std::shared_ptr<Gpu> gpu, uint64_t bytes) : gpu_(std::move(gpu)) {
  const auto lock = gpu_->lock();
  buffer_ = gpu_->pool.take(bytes);
}

GpuStorage::~GpuStorage() {  // NOLINT(bugprone-exception-escape): lock() throws only when not alive
  if (!gpu_->alive()) {
    std::ignore = buffer_.handle.release();
    return;
  }
  const auto lock = gpu_->lock();
  gpu_->pool.give_back(std::move(buffer_));
}

void GpuStorage::read(const Tensor& tensor, void* destination) const {
  if (tensor.layout().is_dense()) return read_dense(*gpu_, {&tensor, 1}, {&destination, 1});
  const int64_t count = extent_of(tensor.shape(), tensor.layout().strides).end;
  const HostBuffer copy(bytes_of(tensor.dtype(), count));
  read(Tensor(tensor.storage(), Layout(tensor.dtype(), {count}), tensor.offset()), copy.data());
  copy_elements(View(copy.data(), tensor.layout()), tensor.dtype(), destination);
}

void read_dense(Gpu& gpu, std::span<const Tensor> tensors, std::span<void* const> destinations) {
  const auto lock = gpu.lock();
  std::vector<Placement> parts;
  std::vector<MutableView> targets;
  int64_t gathered = 0;
  const auto fetch = [&] {
    gpu.stream.read(parts, [&](size_t i, const void* data) {
      const Layout stored(stored_dtype(targets[i].dtype, gpu.connection.info()), targets[i].shape);
      copy_elements(View(data, stored), targets[i].dtype, targets[i].data);
    });
    parts.clear();
    targets.clear();
    gathered = 0;
  };
  for (size_t i = 0; i < tensors.size(); ++i) {
    const DType dtype = tensors[i].dtype();
    const DType stored = stored_dtype(dtype, gpu.connection.info());
    const Placement from = placement_of(tensors[i]);
    for (int64_t first = 0, count = tensors[i].shape().count(); first < count; first += kChunk) {
      const int64_t length = std::min(kChunk, count - first);
      if (gathered + length > kChunk) fetch();
      parts.push_back({from.buffer, from.offset + bytes_of(stored, first), word_bytes(stored, length)});
      targets.emplace_back(advance(destinations[i], first, dtype), Layout(dtype, {length}));
      gathered += length;
    }
  }
  if (!parts.empty()) fetch();
}

Placement placement_of(const Tensor& tensor) {
  const GpuStorage& storage = storage_of(tensor);
  const DType stored = stored_dtype(tensor.dtype(), storage.gpu()->connection.info());
  const Extent extent = extent_of(tensor.shape(), tensor.layout().strides);
  const uint64_t offset = bytes_of(stored, tensor.offset());
  if (offset % kGpuAlignment != 0 || extent.first < 0) {
    fail("a tensor on the GPU must start at a multiple of {} bytes and have no negative stride", kGpuAlignment);
  }
  return {storage.buffer(), offset, word_bytes(stored, extent.end)};
}

Tensor allocate(const std::shared_ptr<Gpu>& gpu, const Layout& layout) {
  const DType stored = stored_dtype(layout.dtype, gpu->connection.info());
  return {std::make_shared<GpuStorage>(gpu, bytes_of(stored, extent_of(layout.shape, layout.strides).end)), layout};
}

Tensor upload(const std::shared_ptr<Gpu>& gpu, const View& host, bool dense) {
  const auto lock = gpu->lock();
  Tensor tensor = allocate(gpu, dense ? Layout(host.dtype, host.shape) : compact_layout(host));
  const DType stored = stored_dtype(host.dtype, gpu->connection.info());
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
    gpu->stream.write(storage_of(tensor).buffer(), bytes_of(stored, first),
                      as_it_is ? advance(source.data, first, stored) : gathered.data(), bytes);
  }
  return tensor;
}

}  // namespace kernelry::webgpu
