// Bits that differ with every call, for the random operators that are given no seed.
#pragma once

#include <cstdint>

namespace kernelry {

uint64_t entropy();

}  // namespace kernelry
