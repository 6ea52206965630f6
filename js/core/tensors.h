// The front holds dense tensors. It names one by the number of its memory, its type and its shape.
#pragma once

#include "requests.h"

namespace kernelry::js {

// Keeps its memory, and tells the front all that it needs to read and write it.
Value handed_over(const Tensor& tensor);

Tensor tensor_named(const Value& name);

// Each is a key, and a tensor's name or else a value. A name with the number 0 has only a type and a shape.
std::vector<Argument> arguments_of(const Value& listed);

}  // namespace kernelry::js
