// The problem of linear attention. Each head has a state S of [key_size, value_size], and each token does
//   S = decay ∘ S;  u = beta · (v - Sᵀk), or without beta u = v;  S = S + k·uᵀ;  o = scale · Sᵀq.
#pragma once

#include "common/fields.h"

namespace kernelry::linear_attention {

// LinearAttention has the first six, with its past state in the place of the offsets.
enum Input : uint8_t { kQuery, kKey, kValue, kOffsets, kDecay, kBeta, kInitialState, kRate, kGateBias, kCounts };

enum Gate : uint8_t { kPlainGate, kSoftplusGate, kSigmoidGate };

// ONNX Runtime's, under the root of a vector's norm.
inline constexpr float kNormEpsilon = 1e-12F;

struct Problem {
  int64_t batch = 0;
  int64_t tokens = 0;  // of all sequences
  bool ragged = false;
  // Neighbours among the more numerous heads share one of the fewer.
  int64_t query_heads = 0;
  int64_t key_heads = 0;
  int64_t heads = 0;  // of the values and the state
  int64_t output_heads = 0;
  int64_t key_size = 0;
  int64_t value_size = 0;
  bool packed = false;      // each token's query is followed by its key and its value
  int64_t decay_width = 0;  // for each head: none, one, or key_size
  int64_t beta_heads = 0;   // for each token: none, one, or heads
  double scale = 0;
  bool normalized = false;  // queries and keys, by the operator
  int64_t gate = kPlainGate;
  double gate_bound = 0;
  int64_t bias_width = 1;
  bool sigmoid_beta = false;
  bool transposed = false;  // states lie as [value_size, key_size]
  int64_t past_start = 0;
  int64_t final_start = 0;
  // From the token kept_from on, each one's state is kept: in the second output if it is a window, else in the third.
  // What comes before kept_start is zero.
  bool keeps = false;
  bool windowed = false;
  int64_t kept_from = 0;
  int64_t kept_start = 0;
  int64_t kept_step = 0;
  int64_t kept_batch = 0;
  // For each sequence the third output may instead have [capacity] decays, then as many keys, and then as many u.
  int64_t capacity = 0;
  int64_t capturable = 0;  // the capacity, or 0 if that is turned off

  int64_t decays() const { return heads * (decay_width > 1 ? decay_width : 1); }
  int64_t captured_size() const { return capacity * (decays() + key_heads * key_size + heads * value_size); }
  int64_t key_start() const { return packed ? query_heads * key_size : 0; }
  int64_t value_start() const { return packed ? (query_heads + key_heads) * key_size : 0; }
  int64_t value_pitch() const { return value_start() + heads * value_size; }
  int64_t query_pitch() const { return packed ? value_pitch() : query_heads * key_size; }
  int64_t key_pitch() const { return packed ? value_pitch() : key_heads * key_size; }

  void fields(const auto& visit) {
    visit("batch", batch);
    visit("tokens", tokens);
    visit("ragged", ragged);
    visit("query_heads", query_heads);
    visit("key_heads", key_heads);
    visit("heads", heads);
    visit("output_heads", output_heads);
    visit("key_size", key_size);
    visit("value_size", value_size);
    visit("packed", packed);
    visit("decay_width", decay_width);
    visit("beta_heads", beta_heads);
    visit("scale", scale);
    visit("normalized", normalized);
    visit("gate", gate);
    visit("gate_bound", gate_bound);
    visit("bias_width", bias_width);
    visit("sigmoid_beta", sigmoid_beta);
    visit("transposed", transposed);
    visit("past_start", past_start);
    visit("final_start", final_start);
    visit("keeps", keeps);
    visit("windowed", windowed);
    visit("kept_from", kept_from);
    visit("kept_start", kept_start);
    visit("kept_step", kept_step);
    visit("kept_batch", kept_batch);
    visit("capacity", capacity);
    visit("capturable", capturable);
  }
};

}  // namespace kernelry::linear_attention
