#include "core/files.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <filesystem>
#include <fstream>

#include "core/text.h"

namespace kernelry {

std::string read_file(const std::string& path, uintmax_t max_bytes) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) fail("cannot read {}: {}", path, error.message());
  if (size > max_bytes) fail("{} has {} bytes, but at most {} are allowed", path, size, max_bytes);
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), static_cast<std::streamsize>(size))) {
    fail("cannot read {}: {}", path, std::generic_category().message(errno));
  }
  return bytes;
}

void refuse_stand_in(std::string_view bytes, std::string_view wanted) {
  std::string_view start = bytes.substr(0, 256);
  if (start.starts_with("\xEF\xBB\xBF")) start.remove_prefix(3);
  start.remove_prefix(std::min(start.find_first_not_of(" \t\r\n"), start.size()));
  if (start.starts_with("version https://git-lfs"))
    fail("this is a Git LFS pointer, not {}; `git lfs pull` fetches that", wanted);
  const std::string lowered = lower_case(start);
  for (const std::string_view tag : {"<!doctype", "<html", "<head", "<body", "<!--", "<?xml"}) {
    if (lowered.starts_with(tag)) fail("this is an HTML page, not {}", wanted);
  }
}

void write_file(const std::string& path, std::string_view bytes) {
  // A link stays, and what it leads to is replaced.
  std::error_code unresolved;
  const std::filesystem::path real = std::filesystem::canonical(path, unresolved);
  const std::string target = unresolved ? path : real.string();
  if (!unresolved && !std::filesystem::is_regular_file(real, unresolved))
    fail("cannot write {}: it is no plain file", path);
  static std::atomic<int> writes = 0;
  const std::string partial = formatted("{}.{}-{}.partial", target, getpid(), writes++);
  std::ofstream file(partial, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(partial, target, error);
  if (file && !error) return;
  const std::string reason = error.message();
  std::filesystem::remove(partial, error);
  fail("cannot write {}: {}", path, reason);
}

void make_folder(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) fail("cannot make the folder {}: {}", path, error.message());
}

}  // namespace kernelry
