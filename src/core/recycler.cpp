#include "core/recycler.h"

#include <atomic>

#include "core/strided.h"

namespace kernelry {

Tensor Recycler::take(const Layout& layout) {
  // The allocator reuses smaller blocks by itself.
  constexpr size_t kLeastBytes = 64 << 10;
  const uint64_t bytes = bytes_of(layout.dtype, layout.shape.count());
  if (bytes < kLeastBytes) return host_tensor(layout);
  for (Block& block : blocks_) {
    if (block.bytes < bytes || block.bytes > 2 * bytes || block.storage.use_count() > 1) continue;
    std::atomic_thread_fence(std::memory_order_acquire);  // after the last holder's use of it
    block.age = 0;
    return {block.storage, layout};
  }
  // With room to grow, as a key-value cache does. Pages that are never touched cost nothing.
  const size_t room = bytes + bytes / 8;
  blocks_.push_back({std::make_shared<HostStorage>(room, false), room, 0});
  return {blocks_.back().storage, layout};
}

void Recycler::end_round() {
  std::erase_if(blocks_, [](Block& block) { return ++block.age > 2; });
}

}  // namespace kernelry
