// The published layout of a package: files that need no others, and a metadata.json with their digests.
#pragma once

#include <functional>

#include "package/package.h"

namespace kernelry {

// Below a published package's root.
inline constexpr std::string_view kPublishedFolder = "build/webgpu";
inline constexpr std::string_view kMetadata = "metadata.json";
// The versions of the manifests' format: our own, and that of Hugging Face's launch.
inline constexpr std::string_view kManifestSpec = "kernelry-1";
inline constexpr std::string_view kLaunchSpec = "1.0";

// Gives a file of the package, or nothing if there is none of that name.
using FileSource = std::function<std::optional<std::string>(const std::string& name)>;

FileSource folder_source(const std::string& folder);

// Only tests and benchmarks need these.
inline bool is_case_file(std::string_view name) { return name == "test.json" || name == "bench.json"; }

struct Published {
  Value metadata;  // undefined if there is none
  PackageFiles::Texts texts;
};

// The files that the metadata lists and that are there. With `verify` it throws for one with another digest; without,
// it also takes what the manifest and the templates name. `place` is for messages.
Published read_published(const std::string& place, const FileSource& source, bool verify);

std::shared_ptr<const Package> package_of(const std::string& place, Published published);

// The files that stand in quotes in a manifest or a template, and whose names end so.
std::vector<std::string> files_named_in(const std::string& text, std::string_view ending);

}  // namespace kernelry
