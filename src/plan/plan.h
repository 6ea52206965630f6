// What a call does on WebGPU, as a plain value: it can be printed, tested without a GPU, or run elsewhere.
#pragma once

#include <array>

#include "plan/choice.h"

namespace kernelry {

struct Binding {
  enum class Source : uint8_t { input, output, intermediate, fault, uniforms };
  Source source = Source::input;
  size_t index = 0;     // of the port or the intermediate
  uint64_t offset = 0;  // in bytes from the tensor's first element, or in the dispatch's uniforms
  uint64_t bytes = 0;
  bool writable = false;
};

// Bindings are in group 0, numbered by position. The entry point is `main`.
struct Dispatch {
  std::string id;
  std::string wgsl;
  std::vector<Binding> bindings;
  std::vector<uint32_t> uniforms;
  std::array<uint32_t, 3> workgroups{};
};

// An output that starts with an input's elements. Nothing is copied if its destination is that input.
struct Update {
  size_t input = 0;
  size_t output = 0;
  bool in_place = false;  // without a destination, an input on the device is the output too
};

struct Plan {
  std::vector<Dispatch> dispatches;  // none when every output is empty
  std::vector<uint64_t> intermediate_bytes;
  std::vector<bool> dense_inputs;  // by port: those that must be made dense; the others are bound as they lie
  std::vector<Update> updates;
  std::string fault;     // the message of a fault that the shaders may note
  List features;         // that the variant requires
  bool trusted = false;  // only built-in shaders may run without bounds checks
};

// The strides of the request's inputs must not be negative.
Plan make_plan(const Request& request, const Choice& choice);

Value to_value(const Plan& plan);

}  // namespace kernelry
