// The recurrent family's problem: the part of RNN, GRU and LSTM that is left once X has been multiplied by W.
#pragma once

#include <array>
#include <string_view>

#include "common/fields.h"

namespace kernelry::recurrent {

// The inputs of kernelry.Recurrence.
enum Input : uint8_t { kProjected, kWeights, kBias, kLengths, kInitialHidden, kInitialCell, kPeepholes };

// The number of gates tells the cells apart.
enum Cell : uint8_t { kRnn = 1, kGru = 3, kLstm = 4 };

struct Problem {
  int64_t gates = 0;
  int64_t steps = 0;
  int64_t batch = 0;
  int64_t directions = 0;
  int64_t hidden = 0;
  int64_t backward = 0;  // the direction that runs from the end, if there is one of that number
  int64_t phases = 1;    // products in a step: two where a GRU's reset gate comes before R
  bool coupled = false;  // an LSTM forgets as much as it takes in
  double clip = 0;       // 0 is none
  // Strides of the projected input, of Y, and of the initial and final states.
  int64_t x_step = 0;
  int64_t x_row = 0;
  int64_t y_step = 0;
  int64_t y_row = 0;
  int64_t y_direction = 0;
  int64_t state_row = 0;
  int64_t state_direction = 0;

  void fields(const auto& visit) {
    visit("gates", gates);
    visit("steps", steps);
    visit("batch", batch);
    visit("directions", directions);
    visit("hidden", hidden);
    visit("backward", backward);
    visit("phases", phases);
    visit("coupled", coupled);
    visit("clip", clip);
    visit("x_step", x_step);
    visit("x_row", x_row);
    visit("y_step", y_step);
    visit("y_row", y_row);
    visit("y_direction", y_direction);
    visit("state_row", state_row);
    visit("state_direction", state_direction);
  }
};

enum class Function : uint8_t {
  sigmoid,
  tanh,
  relu,
  affine,
  leaky_relu,
  thresholded_relu,
  scaled_tanh,
  hard_sigmoid,
  elu,
  softsign,
  softplus
};

struct Activation {
  Function function = Function::tanh;
  double alpha = 0;
  double beta = 0;
};

// For each direction ONNX's f, g and h, of which a cell may use only the first.
using Activations = std::array<std::array<Activation, 3>, 2>;

// From the value of recurrentProblem.
Activations activations_of(const Value& problem);

}  // namespace kernelry::recurrent
