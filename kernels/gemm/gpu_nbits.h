// How shaders read quantized weights, and activations that are rounded to bytes.
#pragma once

#include "gemm/gpu_access.h"
#include "gemm/nbits.h"

namespace kernelry::gemm {

// The largest block of the problem's space whose operands fit bindings of `max_bytes`. It has all of k.
Shape fitting_quantized_block(const NBitsProblem& problem, int64_t max_bytes, const Value& device);

// Binds b, its scales and its zero points for nbits_weights.wgsl.jinja, as the core that has this tile wants them.
void add_quantized_factor(Pass& pass, const NBitsProblem& problem, const Block& block, const Value& tile,
                          const jinja::Scope& scope);

// So many neighbours along k share a step when A is rounded to bytes.
inline constexpr int64_t kRoundedGroup = 32;

// Those in the rows of a block.
int64_t rounded_groups(const Problem& problem, const Shape& block);

// The dispatch of round.wgsl.jinja for the rows of a block, and the binding of its results for bytes.wgsl.jinja.
Value rounding_pass(const Problem& problem, const Block& rows, const jinja::Scope& scope);
void add_rounded_factor(Pass& pass, const Problem& problem, const Block& block);

}  // namespace kernelry::gemm
