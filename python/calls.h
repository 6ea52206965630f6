// Calls of a kernel with Python's objects.
#pragma once

#include "kernelry/kernel.h"
#include "values.h"

namespace kernelry::python {

void define_calls(nb::module_& module, nb::class_<Kernel>& kernel);

}  // namespace kernelry::python
