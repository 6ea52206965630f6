// The published layout of a package: files that need no others, and a metadata.json with their digests.
#pragma once

#include "package/files.h"

namespace kernelry {

// Below a published package's root.
inline constexpr std::string_view kPublishedFolder = "build/webgpu";
inline constexpr std::string_view kMetadata = "metadata.json";
// The version of our manifests' format.
inline constexpr std::string_view kManifestSpec = "kernelry-1";

// The files that the folder's metadata lists and that are there. Throws for one with another digest.
PackageFiles::Texts read_published(const std::string& folder);

}  // namespace kernelry
