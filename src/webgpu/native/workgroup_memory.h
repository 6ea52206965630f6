// WGSL promises that workgroup memory starts as zeros, and WebGPU that it is limited. wgpu-native does neither.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace kernelry::webgpu {

// The shader, which must compile, with code that does both; none if it uses no such memory. Its lines keep their
// places.
std::optional<std::string> with_workgroup_memory_rules(std::string_view wgsl, int64_t max_bytes);

}  // namespace kernelry::webgpu
