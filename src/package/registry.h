// Finds packages by name or path.
#pragma once

#include "kernelry/kernel.h"
#include "package/package.h"

namespace kernelry {

// A built-in or registered operator's name, or a package's folder.
std::shared_ptr<const Package> find_package(std::string_view name, const LoadOptions& options = {});

// Null if no operator has that name. It never looks for a folder.
std::shared_ptr<const Package> find_registered(std::string_view name);

// Throws unless the package has the version and the name that the options ask for.
std::shared_ptr<const Package> expected_package(std::shared_ptr<const Package> package, const LoadOptions& options);

}  // namespace kernelry
