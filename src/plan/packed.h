// Ports at which shaders see bytes four to a word, the first one lowest, and not each in a word of its own.
#pragma once

#include "package/package.h"

namespace kernelry {

// A port that also takes wider types has those as usual.
inline bool is_packed(const Package& package, size_t input, DType dtype) {
  return size_of(dtype) == 1 && input_port(package, input).spec["packed"].truthy();
}

}  // namespace kernelry
