// The loops that the CPU has, and the choice among them.
#pragma once

#include "map/cpu_program.h"

namespace kernelry::map {

// These three give null for a primitive that is not among them. `type` is that of its arguments.
Loop vector_loop(std::string_view op, DType type, int64_t isa);   // from reals to reals
Loop integer_loop(std::string_view op, DType type, int64_t isa);  // those that take or give integers and bools
Loop scalar_loop(std::string_view op, DType type);                // what no instruction set has vectors for

// Integers keep their low bits. Reals go only to uint32 and uint64, and a bool is any byte that is not 0.
Loop conversion_loop(DType from, DType to, int64_t isa);

// Arguments as for Program.
Code typed_code(const Formula& formula, std::span<const DType> inputs, DType output, DType real, int64_t isa);

}  // namespace kernelry::map
