// The memory that the process could have at most.
#pragma once

#include <cstdint>

namespace kernelry {

// The machine's with its swap space, or less in a container.
uint64_t memory_limit();

}  // namespace kernelry
