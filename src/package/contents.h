// All that a package consists of, as files that need no others.
#pragma once

#include "package/package.h"

namespace kernelry {

// JSON for people to read.
std::string laid_out(const Value& document);

// The manifest with its bases merged in, and every template that it names.
PackageFiles::Texts contents_of(const Package& package);

// Of those. It is the same for a package and for what is packed from it.
std::string digest_of_package(const Package& package);

// Adds the cases, and the package's own templates that nothing names.
void add_accessories(const Package& package, PackageFiles::Texts& texts);

}  // namespace kernelry
