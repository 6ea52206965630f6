// `pack`.
#include <cstdio>
#include <filesystem>
#include <iostream>

#include "core/digest.h"
#include "core/files.h"
#include "core/json.h"
#include "core/text.h"
#include "example.h"
#include "options.h"
#include "package/card.h"
#include "package/contents.h"
#include "package/published.h"
#include "package/registry.h"

namespace kernelry::cli {
namespace {

namespace fs = std::filesystem;

// The first line that it prints; empty if there is no git, or no repository.
std::string git_says(const std::string& folder, std::string_view question) {
  std::string quoted;
  for (const char letter : folder) quoted += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  const std::string command = formatted("git -C '{}' {} 2>/dev/null", quoted, question);
  FILE* pipe = popen(command.c_str(), "r");  // NOLINT(bugprone-command-processor): the folder is quoted
  if (pipe == nullptr) return "";
  std::array<char, 128> line{};
  const std::string answer = std::fgets(line.data(), line.size(), pipe) != nullptr ? line.data() : "";
  pclose(pipe);
  return answer.substr(0, answer.find('\n'));
}

Value provenance_of(const Package& package) {
  const std::string folder = package.files->path_of("");
  const std::string commit = package.files->embedded() ? "" : git_says(folder, "rev-parse --verify --quiet HEAD");
  const Dict known{{"sha", commit}, {"dirty", !commit.empty() && !git_says(folder, "status --porcelain .").empty()}};
  return Dict{{"kernel", commit.empty() ? Value(nullptr) : known}, {"kernelry", KERNELRY_VERSION}};
}

std::string published_card(const Package& package, const PackageFiles::Texts& texts) {
  const Value& license = package.manifest["license"];
  std::string card =
      formatted("---\n{}tags: [kernelry]\n---\n\n{}",
                license.is_defined() ? formatted("license: {}\n", to_json(license)) : "", card_of(package));
  if (const std::string code = texts.contains("test.json") ? example_of(package) : ""; !code.empty())
    card += formatted("\n## A call\n\nFrom this folder:\n\n```python\n{}```\n", code);
  card += "\n## Files\n\n";
  for (const auto& [name, text] : texts) card += formatted("- [{0}]({1}/{0})\n", name, kPublishedFolder);
  return card;
}

Value metadata_of(const Package& package, const PackageFiles::Texts& texts, const std::string& card) {
  Dict digests;
  for (const auto& [name, text] : texts) digests.emplace_back(name, digest_of(text));
  return Dict{{"name", package.name},
              {"id", formatted("{}-v{}", package.name, package.version)},
              {"version", package.version},
              {"license", package.manifest["license"]},
              {"backend", Dict{{"type", "webgpu"}}},
              {"digest", Dict{{"algorithm", "sha256"}, {"files", digests}, {"card", digest_of(card)}}},
              {"provenance", provenance_of(package)},
              {"webgpu", Dict{{"manifestSpec", package.launch ? kLaunchSpec : kManifestSpec}}}};
}

// What an earlier `pack` has left, by path. Throws if any of it has been edited since.
PackageFiles::Texts earlier_files(const std::string& root, const std::string& folder) {
  const std::string metadata_path = formatted("{}/{}", folder, kMetadata);
  if (!fs::exists(metadata_path)) return {};
  PackageFiles::Texts found{{metadata_path, read_file(metadata_path)}};
  const Published published = read_published(folder, folder_source(folder), true);
  for (const auto& [name, text] : published.texts) found[formatted("{}/{}", folder, name)] = text;
  const std::string card_path = root + "/README.md";
  const std::string card = fs::exists(card_path) ? read_file(card_path) : "";
  if (published.metadata["digest"]["card"] == digest_of(card)) found[card_path] = card;
  return found;
}

}  // namespace

int pack_command(const Options& options) {
  const auto package = find_package(options.op);
  PackageFiles::Texts texts = contents_of(*package);
  add_accessories(*package, texts);
  const std::string card = published_card(*package, texts);
  const std::string folder = formatted("{}/{}", options.folder, kPublishedFolder);
  const Value metadata = metadata_of(*package, texts, card);
  PackageFiles::Texts wanted{{options.folder + "/README.md", card},
                             {formatted("{}/{}", folder, kMetadata), laid_out(metadata)}};
  for (const auto& [name, text] : texts) wanted[formatted("{}/{}", folder, name)] = text;

  const PackageFiles::Texts earlier = earlier_files(options.folder, folder);
  for (const auto& [path, text] : wanted) {
    if (fs::exists(path) && !earlier.contains(path)) fail("{} is not as `pack` wrote it, so it is not replaced", path);
  }
  for (const auto& [path, text] : wanted) {
    make_folder(fs::path(path).parent_path().string());
    write_file(path, text);
  }
  for (const auto& [path, text] : earlier) {
    if (!wanted.contains(path)) fs::remove(path);
  }
  std::cout << (options.json ? to_json(metadata) : formatted("Packed {} into {}", package->name, options.folder))
            << '\n';
  return 0;
}

}  // namespace kernelry::cli
