// A call for a package's card.
#pragma once

#include "package/package.h"

namespace kernelry::cli {

// Python that makes the call of the smallest test case, from the package's folder. Empty if no case suits.
std::string example_of(const Package& package);

}  // namespace kernelry::cli
