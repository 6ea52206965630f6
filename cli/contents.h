// The files of a package that needs no other.
#pragma once

#include "package/package.h"

namespace kernelry::cli {

// The manifest and the cases, with what they extend merged in, and the templates that they may use.
PackageFiles::Texts contents_of(const Package& package);

// JSON for people: what does not fit one line is spread over several.
std::string laid_out(const Value& document);

}  // namespace kernelry::cli
