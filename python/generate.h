// The decoder and the sampler of text generation.
#pragma once

#include <nanobind/nanobind.h>

namespace kernelry::python {

void define_generation(nanobind::module_& module);

}  // namespace kernelry::python
