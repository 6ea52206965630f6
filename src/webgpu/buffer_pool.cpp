#include "webgpu/buffer_pool.h"

#include <bit>

#include "core/text.h"

namespace kernelry::webgpu {
namespace {

constexpr uint64_t kMaxIdleBytes = uint64_t{512} << 20;
constexpr size_t kMaxIdleBuffers = 256;

// Eight sizes to a doubling: similar sizes share buffers, and at most an eighth is wasted.
uint64_t size_class(uint64_t bytes) {
  const uint64_t step = std::max<uint64_t>(std::bit_floor(bytes) / 8, 256);
  return std::max<uint64_t>((bytes + step - 1) / step, 1) * step;
}

}  // namespace

BufferPool::BufferPool(Driver& driver, std::function<void()> on_free)
    : driver_(&driver),
      on_free_(std::move(on_free)),
      max_buffer_bytes_(driver.info()["limits"]["maxBufferSize"].as_int()) {}

Buffer BufferPool::take(uint64_t bytes) {
  if (bytes > max_buffer_bytes_) {
    fail("the tensor needs {} bytes, but the device's maxBufferSize is {}", bytes, max_buffer_bytes_);
  }
  const uint64_t size = std::min(size_class(bytes), max_buffer_bytes_);
  if (const auto found = std::ranges::find(idle_, size, &Buffer::bytes); found != idle_.end()) {
    Buffer buffer = std::move(*found);
    idle_.erase(found);
    idle_bytes_ -= size;
    return buffer;
  }
  try {
    return driver_->create_buffer(size, Driver::Usage::storage);
  } catch (const Error&) {
    trim(0);
    return driver_->create_buffer(size, Driver::Usage::storage);
  }
}

void BufferPool::give_back(Buffer buffer) {
  if (buffer.handle->recorded()) return on_free_();
  idle_bytes_ += buffer.bytes;
  idle_.push_front(std::move(buffer));
  // The newest stays whatever its size: a loop that makes one huge result needs it again at once.
  trim(std::max(kMaxIdleBytes, idle_.front().bytes));
}

void BufferPool::trim(uint64_t bytes) {
  while (idle_bytes_ > bytes || idle_.size() > kMaxIdleBuffers) {
    on_free_();
    idle_bytes_ -= idle_.back().bytes;
    idle_.pop_back();
  }
}

}  // namespace kernelry::webgpu
