// A package's card: its contract and variants as Markdown, generated from the manifest.
#pragma once

#include "package/package.h"

namespace kernelry {

std::string card_of(const Package& package);

// A page with a line for each.
std::string reference_of(std::span<const std::shared_ptr<const Package>> packages);

}  // namespace kernelry
