// ONNX's sequences and optionals, as feeds and results of a model. They travel as a Tensor that has no elements of its
// own, and an optional that has a value is that value.
#pragma once

#include <span>

#include "kernelry/tensor.h"

namespace kernelry {

// The tensors must be of that type.
Tensor make_sequence(DType dtype, std::vector<Tensor> items);
// An optional without a value.
Tensor make_nothing();

bool is_sequence(const Tensor& value);
bool is_nothing(const Tensor& value);
// Throws for what is no sequence.
std::span<const Tensor> items_of(const Tensor& sequence);

}  // namespace kernelry
