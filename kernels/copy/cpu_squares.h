// The vector loops of transposes, for one instruction set.
#pragma once

#include <cstddef>
#include <cstdint>

namespace kernelry::copy {

// `from` has `lines` of `length` neighbours, and `to` gets `length` of `lines`. Pitches count elements.
struct Transposition {
  const void* from;  // at any address
  int64_t from_pitch;
  void* to;
  int64_t to_pitch;
  int64_t lines;
  int64_t length;
  void* scratch;  // with room for all the elements
};

using Transposer = void (*)(const Transposition&);
Transposer transposer_for(size_t element_bytes, int64_t isa);

}  // namespace kernelry::copy
