#include "core/host_buffer.h"

#include <sys/mman.h>

#include "core/memory_limit.h"
#include "core/text.h"

namespace kernelry {

HostBuffer::HostBuffer(uint64_t bytes) : size_(bytes) {
  constexpr size_t kCacheLine = 64;
  constexpr size_t kHugePage = size_t{2} << 20;
  const bool large = sizeof(void*) == 8 && bytes >= 2 * kHugePage;
  const size_t alignment = large ? kHugePage : kCacheLine;
  check_fits_memory(bytes);
  // Aligned by hand: malloc has a fast path for small blocks and reuses large ones; aligned_alloc does neither.
  size_t space = bytes + alignment;
  if (bytes < SIZE_MAX - alignment) block_.reset(std::malloc(space));
  if (!block_) fail("out of memory: cannot allocate {} bytes", bytes);
  data_ = block_.get();
  std::align(alignment, bytes, data_, space);
#ifdef __linux__
  if (large) madvise(data_, bytes, MADV_HUGEPAGE);  // fewer page faults and TLB misses; only advice
#endif
}

}  // namespace kernelry
