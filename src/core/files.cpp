#include "core/files.h"

#include <unistd.h>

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

void write_file(const std::string& path, std::string_view bytes) {
  const std::string partial = formatted("{}.{}.partial", path, getpid());
  std::ofstream file(partial, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  std::error_code error(file ? 0 : errno, std::generic_category());
  if (file) std::filesystem::rename(partial, path, error);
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
