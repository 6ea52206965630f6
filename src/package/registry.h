// Finds packages by name or path.
#pragma once

#include "package/package.h"

namespace kernelry {

// A built-in or registered operator's name, or a package's folder.
std::shared_ptr<const Package> find_package(std::string_view name);

// Null if no operator has that name. It never looks for a folder.
std::shared_ptr<const Package> find_registered(std::string_view name);

}  // namespace kernelry
