// The problem of a causal convolution with a state: a depthwise convolution along the positions of each sequence,
// before whose first lies its past state. The new state is the last `history` samples.
#pragma once

#include "common/fields.h"

namespace kernelry::causal_conv {

struct Problem {
  int64_t batch = 0;
  int64_t tokens = 0;   // of all sequences
  bool ragged = false;  // the input 2 has their offsets, and the later inputs move up
  int64_t channels = 0;
  int64_t taps = 0;
  int64_t dilation = 0;
  int64_t history = 0;
  int64_t slots = 1;     // states, for the last positions; only the last of the past ones counts
  int64_t capacity = 0;  // leading tokens of each sequence that are copied to the third output
  bool activated = false;
  // Strides. A ragged sequence starts at its first token's step.
  int64_t x_start = 0;
  int64_t x_batch = 0;
  int64_t x_step = 0;
  int64_t x_channel = 0;
  int64_t y_batch = 0;
  int64_t y_step = 0;
  int64_t y_channel = 0;
  int64_t state_step = 0;
  int64_t state_channel = 0;

  void fields(const auto& visit) {
    visit("batch", batch);
    visit("tokens", tokens);
    visit("ragged", ragged);
    visit("channels", channels);
    visit("taps", taps);
    visit("dilation", dilation);
    visit("history", history);
    visit("slots", slots);
    visit("capacity", capacity);
    visit("activated", activated);
    visit("x_start", x_start);
    visit("x_batch", x_batch);
    visit("x_step", x_step);
    visit("x_channel", x_channel);
    visit("y_batch", y_batch);
    visit("y_step", y_step);
    visit("y_channel", y_channel);
    visit("state_step", state_step);
    visit("state_channel", state_channel);
  }
};

}  // namespace kernelry::causal_conv
