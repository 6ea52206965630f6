// A model that `bench` or `tune` is given, with its inputs.
#pragma once

#include "call.h"

namespace kernelry::cli {

struct ModelCall {
  // The model is the first of the options' `ops`, and the rest are inputs. Those that are not given are made up.
  ModelCall(const Options& options, const Device& device);

  CommandCall call;
  double loading = 0;  // seconds
  InferenceSession session;
};

}  // namespace kernelry::cli
