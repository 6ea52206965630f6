// The checks of a call that need no shapes: its attributes, scalars and types. A model passes them when it loads.
#pragma once

#include <span>

#include "kernelry/dtype.h"
#include "package/package.h"

namespace kernelry {

// With the defaults. Those that stand for an input, as `axes` did in older opsets, are left out.
Dict bind_attributes(const Package& package, const Dict& given);

Dict bind_scalars(const Package& package, const Dict& given);

// Each type variable's type. `inputs` has an entry for each input that is given or left out; `attrs` are bound.
// `opset` and `declared` are as in a Call.
Dict bind_types(const Package& package, std::span<const std::optional<DType>> inputs, const Dict& attrs,
                int64_t opset = 0, const List& declared = {});

DType dtype_of_port(const Port& port, const Dict& types);

}  // namespace kernelry
