// A package's bench.json, for the benchmark that gives its cases to a peer too.
#pragma once

#include "kernelry/kernel.h"
#include "values.h"

namespace kernelry::python {

// Of the cases that the kernel's device has the type for.
std::vector<std::string> bench_names(const Kernel& kernel);
// Its inputs as dense arrays, their ports, and the rest of its call.
nb::dict bench_case(const Kernel& kernel, const std::string& name);

}  // namespace kernelry::python
