#include "plan/gpu_storage.h"

#include "core/arithmetic.h"
#include "core/strided.h"
#include "core/types.h"

namespace kernelry {
namespace {

// In elements of the narrowest stored type, so that it suits all.
constexpr int64_t kWindowAlignment = kGpuAlignment / 2;

constexpr size_t kMaxBlocks = 4096;

}  // namespace

int64_t binding_elements(DType dtype, int64_t max_bytes, const Value& device) {
  const int64_t bytes = std::min(max_bytes, device["limits"]["maxStorageBufferBindingSize"].as_int());
  return bytes / static_cast<int64_t>(size_of(stored_dtype(dtype, device)));
}

Window window_of(const Shape& origin, const Shape& shape, const Strides& strides, int64_t first) {
  const Extent extent = extent_of(shape, strides);
  if (extent.size() == 0) return {};
  first += offset_of(origin, strides);
  const int64_t lowest = first + extent.first;
  const int64_t start = lowest - lowest % kWindowAlignment;
  return {start, first + extent.end - start, first - start};
}

void add_walk(Dict& uniforms, std::string_view name, const Shape& shape, const Strides& strides, int64_t width) {
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    uniforms.emplace_back(formatted("{}_size{}", name, axis), shape[axis]);
    uniforms.emplace_back(formatted("{}_stride{}", name, axis), strides[axis] / width);
  }
}

Value operand_value(std::string_view name, std::string_view semantic, const Window& window, int64_t width) {
  return Dict{{"name", name}, {"semantic", semantic}, {"window", List{window.start, window.count}}, {"width", width}};
}

Shape fitting_block(const Shape& shape, std::span<const Strides> operands, int64_t max_elements) {
  // A window starts early to be aligned, and its end is padded.
  const int64_t room = max_elements - kWindowAlignment - kGpuPadding;
  Shape block = shape;
  for (const Strides& strides : operands) {
    while (extent_of(block, strides).size() > room) {
      const auto reach = [&](size_t axis) { return (block[axis] - 1) * std::abs(strides[axis]); };
      size_t widest = 0;
      for (size_t axis = 1; axis < block.rank(); ++axis) widest = reach(axis) > reach(widest) ? axis : widest;
      if (reach(widest) <= 0) fail("a binding of {} elements is too small for any work", max_elements);
      const int64_t half = ceil_div(block[widest], 2);
      block[widest] = block[widest] > 4 ? round_up(half, 4) : half;
    }
  }
  return block;
}

std::vector<Block> blocks_of(const Shape& shape, const Shape& block) {
  std::vector<Block> blocks(1);
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    std::vector<Block> longer;
    for (const Block& outer : blocks) {
      for (int64_t start = 0; start < std::max<int64_t>(shape[axis], 1); start += std::max<int64_t>(block[axis], 1)) {
        if (longer.size() == kMaxBlocks) refuse("the work would need more than {} dispatches", kMaxBlocks);
        longer.push_back(outer);
        longer.back().origin.push_back(start);
        longer.back().shape.push_back(std::min(block[axis], shape[axis] - start));
      }
    }
    blocks = std::move(longer);
  }
  return blocks;
}

}  // namespace kernelry
