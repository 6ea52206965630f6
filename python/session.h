// kernelry._core.Session, which kernelry.InferenceSession wraps.
#pragma once

#include "values.h"

namespace kernelry::python {

void define_session(nb::module_& module);

}  // namespace kernelry::python
