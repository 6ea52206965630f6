#include "package/registry.h"

#include <filesystem>

#include "core/text.h"
#include "package/published.h"

namespace kernelry {
namespace {

constexpr std::string_view kManifest = "/manifest.json";

struct Entry {
  std::string folder;                      // a built-in package's
  std::shared_ptr<const Package> package;  // read at its first use
};

struct Registry {
  Registry() {
    for (const EmbeddedFile& file : embedded_files()) {
      if (!file.path.ends_with(kManifest)) continue;
      const std::string folder(file.path.substr(0, file.path.size() - kManifest.size()));
      entries[folder.substr(folder.rfind('/') + 1)].folder = folder;
    }
  }
  Mutex mutex;
  std::map<std::string, Entry, std::less<>> entries;
};

Registry& registry() {
  static Registry instance;
  return instance;
}

std::shared_ptr<const Package> load(PackageFiles::Origin origin, const std::string& folder,
                                    PackageFiles::Texts texts = {}) {
  return read_package(std::make_shared<const PackageFiles>(origin, folder, std::move(texts)));
}

// A package's sources come before what has been packed from them into the same folder.
std::shared_ptr<const Package> load_folder(const std::filesystem::path& given, bool verify) {
  std::error_code ignored;
  std::filesystem::path folder = std::filesystem::canonical(given, ignored);
  if (!exists(folder / "manifest.json", ignored) && exists(folder / kPublishedFolder, ignored))
    folder /= kPublishedFolder;
  if (!exists(folder / kMetadata, ignored)) return load(PackageFiles::Origin::folder, folder.string());
  return package_of(folder.string(), read_published(folder.string(), folder_source(folder.string()), verify));
}

[[noreturn]] void unknown_operator(std::string_view name) {
  const std::vector<std::string> names = list_kernels();
  std::vector<std::string> without_domain;
  for (const std::string& known : names) {
    if (lower_case(known).ends_with("." + lower_case(name))) without_domain.push_back(known);
  }
  fail(
      "there is no operator or package folder '{}'{}", name,
      without_domain.empty() ? suggestion(name, names) : formatted("; did you mean {}?", join(without_domain, " or ")));
}

}  // namespace

std::shared_ptr<const Package> find_registered(std::string_view name) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().entries.find(name);
  if (found == registry().entries.end()) return nullptr;
  Entry& entry = found->second;
  if (!entry.package) entry.package = load(PackageFiles::Origin::embedded, entry.folder);
  return entry.package;
}

std::shared_ptr<const Package> find_package(std::string_view name, const LoadOptions& options) {
  // Hugging Face's repositories of the same contracts.
  constexpr std::string_view kHubOwner = "webgpu-kernels/";
  auto package = find_registered(name.substr(name.starts_with(kHubOwner) ? kHubOwner.size() : 0));
  std::error_code ignored;
  if (!package && !std::filesystem::is_directory(name, ignored)) unknown_operator(name);
  return expected_package(package ? package : load_folder(name, options.verify_hashes), options);
}

std::shared_ptr<const Package> expected_package(std::shared_ptr<const Package> package, const LoadOptions& options) {
  if (!options.expected_op_id.empty() && options.expected_op_id != package->name)
    fail("the package is {}, but {} was expected", package->name, options.expected_op_id);
  if (options.version != 0 && options.version != package->version)
    fail("{}: there is no version {}, only version {}", package->name, options.version, package->version);
  return package;
}

std::vector<std::string> list_kernels() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<std::string> names;
  for (const auto& [name, entry] : registry().entries) names.push_back(name);
  return names;
}

void register_package(std::string_view manifest) {
  const auto package = load(PackageFiles::Origin::memory, "", {{"manifest.json", std::string(manifest)}});
  const std::scoped_lock lock(registry().mutex);
  if (!registry().entries.emplace(package->name, Entry{"", package}).second) {
    fail("an operator called {} exists already", package->name);
  }
}

}  // namespace kernelry
