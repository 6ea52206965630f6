// Random bits as a function of a place and a key, so that neither threads nor the back end change them.
#pragma once

#include <cstdint>

namespace kernelry::map {

// SplitMix64, from the state `key`. random.wgsl.jinja has the same.
[[gnu::always_inline]] inline uint64_t random_bits(uint64_t index, uint64_t key) {
  uint64_t z = key + (index + 1) * 0x9E3779B97F4A7C15;
  z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9;
  z = (z ^ (z >> 27)) * 0x94D049BB133111EB;
  return z ^ (z >> 31);
}

}  // namespace kernelry::map
