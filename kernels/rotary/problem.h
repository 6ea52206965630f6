// The rotary family's problem: each head of each token has its first pairs of elements turned by the token's angles.
#pragma once

#include <vector>

#include "kernelry/value.h"

namespace kernelry::rotary {

// The pairs whose angles follow one of a token's positions: from `first` to before `end`, `step` apart.
struct Section {
  int64_t first = 0;
  int64_t end = 0;
  int64_t step = 1;
};

struct Problem {
  Shape shape;  // batch, tokens, heads, and a head's size
  Strides x_strides;
  Strides y_strides;
  int64_t pairs = 0;         // that turn in each head; also the length of a row of cos and of sin
  bool interleaved = false;  // whether a pair is two neighbours; else they lie `pairs` apart
  int64_t rows = 0;          // of cos and of sin
  // A token's row is positions[batch · batch_step + token], or positions[0] + token if `consecutive`. Without positions
  // it is batch · batch_step + token.
  int64_t batch_step = 0;
  bool consecutive = false;
  std::string fault;
  // One for each plane of the positions. Where they overlap, the later one holds.
  std::vector<Section> sections;
  double scale = 1;  // of cos and sin

  // From the result of the manifest function rotaryProblem(tensors, attrs, mayBeConsecutive).
  static Problem from_value(const Value& value);
};

}  // namespace kernelry::rotary
