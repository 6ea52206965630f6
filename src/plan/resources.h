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

// By call key or id, else by role. Throws if there is none.
const Resource& find_resource(const std::vector<Resource>& resources, const std::string& semantic);

// For an entry of a pass's `operands`.
Binding binding_of(const Value& operand, const Resource& resource, const Value& device);

// These add a binding to the dispatch, and return its declaration.
std::string declare_buffer(std::string_view name, std::string_view element, const Binding& binding, Dispatch& dispatch);
std::string declare_uniform(std::string_view name, std::string_view type, std::string_view members,
                            const std::vector<uint32_t>& words, Dispatch& dispatch);

// Both add to the dispatch and return their declarations. Undefined `operands` bind every port whole.
std::string bind_operands(const Value& operands, const std::vector<Resource>& resources, const Value& device,
                          Dispatch& dispatch);
// Integers become u32 and reals f32, as the fields of `params`.
std::string bind_uniforms(const Dict& fields, Dispatch& dispatch);

}  // namespace kernelry
