// What a run does with sequences, beyond the public functions.
#pragma once

#include "kernelry/sequence.h"

namespace kernelry {

inline bool is_plain(const Tensor& value) { return !is_sequence(value) && !is_nothing(value); }

// In constant time, as it shares the list where it can. So it is only for sequences that no other thread sees.
Tensor appended(const Tensor& sequence, Tensor item);

}  // namespace kernelry
