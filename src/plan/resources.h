// Binds a pass's buffers and uniforms, and declares them in WGSL.
#pragma once

#include "plan/plan.h"

namespace kernelry {

// A tensor that passes can bind.
struct Resource {
  std::string name;
  std::string role;
  Binding::Source source;
  size_t index;
  DType stored;
  int64_t count;  // of elements

  // Of a buffer or a binding that holds that many elements; never zero, which WebGPU refuses.
  int64_t bytes(int64_t elements) const;
};

std::string_view wgsl_scalar(DType stored);

// Both add to the dispatch and return their declarations. Undefined `operands` bind every port whole.
std::string bind_operands(const Value& operands, const std::vector<Resource>& resources, const Value& device,
                          Dispatch& dispatch);
// Integers become u32 and reals f32, as the fields of `params`.
std::string bind_uniforms(const Dict& fields, Dispatch& dispatch);

}  // namespace kernelry
