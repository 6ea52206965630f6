// Writes past the caches, which spares the memory the reading of each line that is about to be overwritten.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kernelry::cpu {

// As memcpy. A task that has used one ends with end_streaming().
using Streamer = void (*)(void* to, const void* from, size_t bytes);

// Null unless an output of that size would not stay in the caches anyway, and the processor has such stores.
Streamer streamer_for(uint64_t output_bytes, int64_t isa);

void end_streaming();

}  // namespace kernelry::cpu
