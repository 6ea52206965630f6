// malloc may promise more than there is, and the process would be killed when it came to use that.
#pragma once

#include <cstdint>

namespace kernelry {

// Throws past the memory of the machine, or of its container.
void check_fits_memory(uint64_t bytes);

}  // namespace kernelry
