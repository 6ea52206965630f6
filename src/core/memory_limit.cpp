#include "core/memory_limit.h"

#ifdef __linux__
#include <sys/sysinfo.h>

#include <algorithm>
#include <fstream>
#endif

namespace kernelry {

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

}  // namespace kernelry
