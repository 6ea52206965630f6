// Manifests of spec 1.0, which Hugging Face's packages had at their launch, restated in our own terms.
#pragma once

#include "kernelry/value.h"

namespace kernelry {

// Whether it has a field that only that spec has: a tensor among its args, or bindings.
bool is_launch_manifest(const Value& manifest);

// Tensor args become the ports' keys and storage, families become variants, and each pass gets its own bindings.
Value from_launch(const Value& manifest);

}  // namespace kernelry
