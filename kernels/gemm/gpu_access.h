// How shaders read and write a problem's operands, and what the choice of their tiles needs to know of the device.
#pragma once

#include "core/arithmetic.h"
#include "gemm/problem.h"
#include "plan/gpu_storage.h"

namespace kernelry::gemm {

// The longest k of one dispatch. Drivers cut off shaders that loop for too long, lavapipe without a word.
inline constexpr int64_t kMaxSlab = int64_t{1} << 17;

// Whether both factors can be read as vectors. Manifests know it as gemmAligned(problem).
bool is_aligned(const Problem& problem, int64_t width = 4);

// Whether both factors have an axis along which their elements are neighbours. It is gemmContiguous(problem).
bool is_contiguous(const Problem& problem);

// What a pass binds, and what loader.wgsl.jinja needs to know of it. Each operand is given by its name in the shader,
// its tensor in the manifest's scope, its strides, and the block of the problem's space that the pass covers.
struct Pass {
  // A factor, whose `outer` axis is kM or kN and has the size of the uniform `size`. Its vectors have up
  // to `widest` elements, 4 or 8.
  void add_factor(const std::string& name, const Value& tensor, const Strides& strides, const Block& block,
                  size_t outer, std::string_view size, int64_t widest = 4);
  // The same for packed.wgsl.jinja: contiguous float16 in vectors of eight, aligned or not.
  void add_packed_factor(const std::string& name, const Value& tensor, const Strides& strides, const Block& block,
                         size_t outer, std::string_view size);
  // A convolution's a, which is bound whole.
  void add_patches(const Value& tensor, const Problem& problem, const Block& block);
  // The output or an addend, whose rows are as long as the uniform `size`. `vectors` allows it to be bound as such.
  void add_rows(const std::string& name, const Value& tensor, const Strides& strides, const Block& block,
                std::string_view size, bool vectors = true);

  Value to_value(int64_t workgroups) &&;

  List operands;
  Dict uniforms;
  Dict facts;

 private:
  // Offsets count `unit` elements; 0 is the width.
  void bind(const std::string& name, const Value& tensor, const Window& window, int64_t width, const Strides& strides,
            const Block& block, int64_t unit = 0);

  List batched_;
};

// The `widest` of Pass::add_factor(), for a tile that may want 8.
int64_t widest_load(const Value& wanted, DType dtype, const jinja::Scope& scope);

// In a one-dimensional workgroup.
int64_t max_threads(const Value& device);

// How many neighbours share a subgroup for sure. WGSL does not promise that neighbours do, so this is only for the
// drivers that are tested.
int64_t shuffle_width(const Value& device);

// tunables.computeUnits, or a guess by the vendor, since WebGPU does not tell.
int64_t compute_units(const Value& tunables, const Value& device);

}  // namespace kernelry::gemm
