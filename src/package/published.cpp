#include "package/published.h"

#include <filesystem>

#include "core/digest.h"
#include "core/files.h"
#include "core/text.h"

namespace kernelry {
namespace {

// Other fields are ignored, since later writers may add some.
Dict digests_in(const Value& metadata) {
  if (const Value& spec = metadata["webgpu"]["manifestSpec"]; spec != kManifestSpec)
    fail("webgpu.manifestSpec is {}, but only \"{}\" can be read", to_json(spec), kManifestSpec);
  if (const Value& algorithm = metadata["digest"]["algorithm"]; algorithm != "sha256")
    fail("digest.algorithm is {}, but must be \"sha256\"", to_json(algorithm));
  const Dict digests = in_context("digest.files", [&] { return metadata["digest"]["files"].as_dict(); });
  for (const auto& [name, digest] : digests) check_file_name(name);
  if (!lookup(digests, "manifest.json").is_defined()) fail("digest.files lacks manifest.json");
  return digests;
}

}  // namespace

PackageFiles::Texts read_published(const std::string& folder) {
  const std::string metadata_path = formatted("{}/{}", folder, kMetadata);
  const std::string metadata = read_file(metadata_path, kMaxPackageFileBytes);
  PackageFiles::Texts texts;
  for (const auto& [name, digest] : in_context(metadata_path, [&] { return digests_in(parse_json(metadata)); })) {
    const std::string path = formatted("{}/{}", folder, name);
    std::error_code ignored;
    if (!std::filesystem::exists(path, ignored)) continue;  // a copy may lack the cases
    const std::string& text = texts[name] = read_file(path, kMaxPackageFileBytes);
    if (digest != digest_of(text)) fail("{} has changed since it was packed: its digest is not {}'s", path, kMetadata);
  }
  return texts;
}

}  // namespace kernelry
