// A package's files in one string of bytes, as a front fetches them, caches them and hands them over. It is the line
// "kernelry package 1", and for each file a line with its size and its name, then its bytes. A size of -1 says that
// there is no such file.
#pragma once

#include "kernelry/kernel.h"

namespace kernelry {

// What to fetch and to append next; nothing once the bundle is whole. `place` is for messages.
std::vector<std::string> files_to_fetch(const std::string& place, std::string_view bundle, bool verify);

// One that has no metadata holds a package's sources, and needs `verify_hashes` off.
std::shared_ptr<const Package> package_in_bundle(const std::string& place, std::string_view bundle,
                                                 const LoadOptions& options);

}  // namespace kernelry
