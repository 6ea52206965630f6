#include "core/memory_limit.h"

#ifdef __linux__
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>
#endif

#include "core/text.h"

namespace kernelry {
namespace {

uint64_t memory_limit() {
  uint64_t least = UINT64_MAX;
#ifdef __linux__
  struct sysinfo machine{};
  if (sysinfo(&machine) == 0) least = (uint64_t{machine.totalram} + machine.totalswap) * machine.mem_unit;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    uint64_t bytes = 0;
    if (std::ifstream(path) >> bytes) least = std::min(least, bytes);
  }
#endif
  return least;
}

}  // namespace

void check_fits_memory(uint64_t bytes) {
  static const uint64_t kLimit = memory_limit();
  if (bytes > kLimit) fail("out of memory: cannot allocate {} bytes, since there are only {}", bytes, kLimit);
}

}  // namespace kernelry
