// Takes a test case of a package as far as it goes without a GPU.
#pragma once

#include "harness/cases.h"
#include "package/bind.h"

namespace kernelry::fuzz {

// Read once. Empty for a name that is not built in.
const std::vector<harness::Case>& cases_of(const std::string& name);

void run_on_cpu(const std::shared_ptr<const Package>& package, const harness::Case& one);

// As a browser's GPU would get it, and bound as inside a model.
Request bind_for_gpu(const Package& package, const harness::Case& one);
void plan_for_gpu(const Package& package, const harness::Case& one);

}  // namespace kernelry::fuzz
