#include "plan/tuning_file.h"

#include <cstdlib>
#include <filesystem>

#include "core/files.h"
#include "core/text.h"
#include "core/warn.h"

namespace kernelry {
namespace {

constexpr size_t kMaxTableBytes = size_t{64} << 20;

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// The fronts keep fetched packages there too.
std::string cache_folder() {
  if (std::string folder = environment("KERNELRY_CACHE"); !folder.empty()) return folder;
  if (const std::string folder = environment("XDG_CACHE_HOME"); !folder.empty()) return folder + "/kernelry";
  const std::string home = environment("HOME");
  return home.empty() ? "" : home + "/.cache/kernelry";
}

}  // namespace

std::string tuning_path(const std::string& option) {
  const std::string named = option.empty() ? environment("KERNELRY_TUNING") : option;
  if (!named.empty()) return named == "none" ? "" : named;
  const std::string folder = cache_folder();
  return folder.empty() ? "" : folder + "/tuning.json";
}

void read_tuning(const std::string& option, const Value& device, Tuning& tuning) {
  const std::string path = tuning_path(option);
  std::error_code ignored;
  if (path.empty() || (option.empty() && !std::filesystem::exists(path, ignored))) return;
  tuning.take(path, [&] { return read_file(path, kMaxTableBytes); }, option.empty() ? Value() : device);
}

void save_tuning(const std::string& path, const List& entries) {
  namespace fs = std::filesystem;
  Tuning all;
  try {
    if (fs::exists(path)) all.load(read_file(path, kMaxTableBytes));
  } catch (const Error& error) {
    std::string aside = path + ".old";
    while (fs::exists(aside)) aside += ".old";
    if (!fs::is_regular_file(path)) throw;
    fs::rename(path, aside);
    warn(formatted("{} is now {}, since it is no tuning table that can be read: {}", path, aside, error.what()));
  }
  for (const Value& entry : entries) all.add(entry);
  make_folder(fs::absolute(path).parent_path().string());
  write_file(path, all.table());
}

}  // namespace kernelry
