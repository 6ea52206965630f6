#include "package/bundle.h"

#include <charconv>

#include "core/text.h"
#include "package/published.h"
#include "package/registry.h"

namespace kernelry {
namespace {

constexpr std::string_view kBundleHeader = "kernelry package 1\n";
constexpr size_t kMaxBundleBytes = size_t{64} << 20;

using BundleFiles = std::map<std::string, std::optional<std::string>>;

BundleFiles unbundled(const std::string& place, std::string_view bundle) {
  if (bundle.size() > kMaxBundleBytes) fail("{} has more than {} bytes", place, kMaxBundleBytes);
  if (!bundle.starts_with(kBundleHeader)) fail("the cached copy of {} is damaged", place);
  BundleFiles files;
  for (bundle.remove_prefix(kBundleHeader.size()); !bundle.empty();) {
    const std::string_view line = bundle.substr(0, bundle.find('\n'));
    int64_t size = 0;
    const size_t digits = std::from_chars(line.data(), line.data() + line.size(), size).ptr - line.data();
    if (digits == 0 || digits == line.size() || std::max<int64_t>(size, 0) >= std::ssize(bundle) - std::ssize(line))
      fail("the cached copy of {} is damaged", place);
    const std::string name(line.substr(digits + 1));
    if (size > int64_t{kMaxPackageFileBytes}) fail("{}/{} has more than {} bytes", place, name, kMaxPackageFileBytes);
    files[name] = size < 0 ? std::nullopt : std::optional<std::string>(bundle.substr(line.size() + 1, size));
    bundle.remove_prefix(line.size() + 1 + std::max<int64_t>(size, 0));
  }
  return files;
}

// Notes the names that the bundle says nothing of.
Published read_bundle(const std::string& place, const BundleFiles& files, bool verify,
                      std::vector<std::string>& unknown) {
  const auto source = [&](const std::string& name) -> std::optional<std::string> {
    if (files.contains(name)) return files.at(name);
    unknown.push_back(name);
    return std::nullopt;
  };
  return read_published(place, source, verify);
}

}  // namespace

std::vector<std::string> files_to_fetch(const std::string& place, std::string_view bundle, bool verify) {
  const BundleFiles files = unbundled(place, bundle);
  if (!files.contains(std::string(kMetadata))) return {std::string(kMetadata)};
  std::vector<std::string> unknown;
  read_bundle(place, files, verify, unknown);
  std::erase_if(unknown, is_case_file);
  return unknown;
}

std::shared_ptr<const Package> package_in_bundle(const std::string& place, std::string_view bundle,
                                                 const LoadOptions& options) {
  const BundleFiles files = unbundled(place, bundle);
  std::vector<std::string> unknown;
  Published published = read_bundle(place, files, options.verify_hashes, unknown);
  for (const auto& [name, digest] : published.metadata["digest"]["files"].members()) {
    if (!published.texts.contains(name) && !is_case_file(name)) fail("{}/{} is listed, but missing", place, name);
  }
  // A source's cases, and whatever else it has brought along.
  for (const auto& [name, text] : files) {
    if (text && !published.metadata.is_defined()) published.texts.emplace(name, *text);
  }
  return expected_package(package_of(place, std::move(published)), options);
}

}  // namespace kernelry
