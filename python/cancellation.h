// Cancellation, and Ctrl-C.
#pragma once

#include "values.h"

namespace kernelry::python {

void define_cancellation(nb::module_& module);

}  // namespace kernelry::python
