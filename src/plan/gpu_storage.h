// How tensors lie in WebGPU buffers, and how work is cut so that its tensors fit bindings.
#pragma once

#include <span>

#include "kernelry/view.h"
#include "package/stored_types.h"

namespace kernelry {

// Buffers and bindings are padded to whole vec4<f32>s, so a shader may read a last vector that is partly used.
inline constexpr int64_t kGpuPadding = 16;

// The largest offset alignment that a device may ask for.
inline constexpr int64_t kGpuAlignment = 256;

// How many elements a binding holds: at most `max_bytes`, and at most the device's limit.
int64_t binding_elements(DType dtype, int64_t max_bytes, const Value& device);

// The elements of a tensor that one dispatch binds.
struct Window {
  int64_t start = 0;   // aligned for a binding
  int64_t count = 0;   // from there
  int64_t offset = 0;  // of the block's first element from `start`
};

// For the block of size `shape` at `origin` of a strided walk that starts at the tensor's element `first`.
Window window_of(const Shape& origin, const Shape& shape, const Strides& strides, int64_t first = 0);

// The uniforms of the function that common/walk.wgsl.jinja defines. Its offsets count `width` elements.
void add_walk(Dict& uniforms, std::string_view name, const Shape& shape, const Strides& strides, int64_t width = 1);

// An entry of a pass's `operands`.
Value operand_value(std::string_view name, std::string_view semantic, const Window& window, int64_t width);

// The largest block, found by halving axes of `shape`, whose window holds at most `max_elements` in every operand.
// A halved size stays a multiple of four while it can, which keeps blocks aligned for vectors.
Shape fitting_block(const Shape& shape, std::span<const Strides> operands, int64_t max_elements);

struct Block {
  Shape origin;
  Shape shape;
};

// Tiles `shape` with blocks, in row-major order; those at the far edges are smaller. An empty axis gives one block.
std::vector<Block> blocks_of(const Shape& shape, const Shape& block);

}  // namespace kernelry
