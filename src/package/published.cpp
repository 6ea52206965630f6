#include "package/published.h"

#include <filesystem>

#include "core/digest.h"
#include "core/files.h"
#include "core/json.h"
#include "core/text.h"

namespace kernelry {
namespace {

constexpr size_t kMaxFiles = 256;

// Other fields are ignored, since later writers may add some.
Value checked_metadata(const std::string& text, bool verify) {
  const Value metadata = parse_json(text);
  const Value& spec = metadata["webgpu"]["manifestSpec"];
  if (spec.is_defined() && spec != kManifestSpec && spec != kLaunchSpec) {
    fail(R"(webgpu.manifestSpec is {}, but only "{}" and "{}" can be read)", to_json(spec), kLaunchSpec, kManifestSpec);
  }
  const Dict digests = in_context("digest.files", [&] { return metadata["digest"]["files"].members(); });
  for (const auto& [name, digest] : digests) check_file_name(name);
  if (!verify) return metadata;
  if (const Value& algorithm = metadata["digest"]["algorithm"]; algorithm != "sha256")
    fail("digest.algorithm is {}, but must be \"sha256\"", to_json(algorithm));
  if (!lookup(digests, "manifest.json").is_defined()) fail("digest.files lacks manifest.json");
  return metadata;
}

}  // namespace

FileSource folder_source(const std::string& folder) {
  return [folder](const std::string& name) -> std::optional<std::string> {
    const std::string path = formatted("{}/{}", folder, name);
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) return std::nullopt;
    // Another runtime's cases may be of any size, and no call needs them.
    if (is_case_file(name) && std::filesystem::file_size(path, ignored) > kMaxPackageFileBytes) return std::nullopt;
    return read_file(path, kMaxPackageFileBytes);
  };
}

Published read_published(const std::string& place, const FileSource& source, bool verify) {
  Published published;
  if (const std::optional<std::string> text = source(std::string(kMetadata))) {
    published.metadata =
        in_context(formatted("{}/{}", place, kMetadata), [&] { return checked_metadata(*text, verify); });
  } else if (verify) {
    fail("{} has no {}, so its files cannot be verified", place, kMetadata);
  }
  const Value& digests = published.metadata["digest"]["files"];
  std::vector<std::string> names = keys_of(digests.members());
  const auto add = [&](const std::string& name) {
    check_file_name(name);
    if (std::ranges::count(names, name) == 0) names.push_back(name);
  };
  add("manifest.json");
  for (size_t i = 0; i < names.size(); ++i) {  // NOLINT(modernize-loop-convert): it grows
    if (names.size() > kMaxFiles) fail("{} has more than {} files", place, kMaxFiles);
    const std::string name = names[i];  // NOLINT(performance-unnecessary-copy-initialization): add() may move it
    const std::optional<std::string> text = source(name);
    if (!text) continue;
    if (verify && digests[name] != digest_of(*text))
      fail("{}/{} has changed since it was packed: its digest is not {}'s", place, name, kMetadata);
    published.texts[name] = *text;
    if (verify) continue;
    for (const char* ending : {".jinja", ".wgsl", ".json"}) std::ranges::for_each(files_named_in(*text, ending), add);
  }
  return published;
}

std::shared_ptr<const Package> package_of(const std::string& place, Published published) {
  const auto origin = published.metadata.is_defined() ? PackageFiles::Origin::published : PackageFiles::Origin::memory;
  return read_package(std::make_shared<const PackageFiles>(origin, place, std::move(published.texts)),
                      published.metadata);
}

std::vector<std::string> files_named_in(const std::string& text, std::string_view ending) {
  constexpr size_t kMaxName = 255;
  std::vector<std::string> names;
  for (size_t at = text.find(ending); at != std::string::npos; at = text.find(ending, at + 1)) {
    const size_t end = at + ending.size();
    const std::string_view before =
        std::string_view(text).substr(end - std::min(end, kMaxName), std::min(end, kMaxName));
    const size_t quote = before.find_last_of("\"' \t\n:");
    if ((text[end] != '"' && text[end] != '\'') || quote == std::string::npos || before[quote] != text[end]) continue;
    names.emplace_back(before.substr(quote + 1));
  }
  return names;
}

}  // namespace kernelry
