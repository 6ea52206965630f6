// How shaders read quantized weights.
#pragma once

#include "gemm/gpu_access.h"
#include "gemm/nbits.h"

namespace kernelry::gemm {

// The largest block of the problem's space whose operands fit bindings of `max_bytes`. It has all of k.
Shape fitting_quantized_block(const NBitsProblem& problem, int64_t max_bytes, const Value& device);

// Binds b, its scales and its zero points for nbits_weights.wgsl.jinja, as the core that has this tile wants them.
void add_quantized_factor(Pass& pass, const NBitsProblem& problem, const Block& block, const Value& tile,
                          const jinja::Scope& scope);

}  // namespace kernelry::gemm
