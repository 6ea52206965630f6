// A package's card: its contract and variants as Markdown, generated from the manifest.
#pragma once

#include "package/package.h"

namespace kernelry {

std::string card_of(const Package& package);

}  // namespace kernelry
