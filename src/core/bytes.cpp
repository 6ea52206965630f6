#include "core/bytes.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "core/files.h"
#include "core/text.h"

namespace kernelry {

Bytes::Bytes(const std::string& path) : path_(path) {
  // A copy of less costs little, and leaves the file free to change.
  constexpr uintmax_t kLeastMapped = 4 << 20;
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error || size < kLeastMapped) {
    const auto text = std::make_shared<const std::string>(read_file(path));
    view_ = *text;
    owner_ = text;
    return;
  }
  file_ = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  void* data = file_ < 0 ? MAP_FAILED : mmap(nullptr, size, PROT_READ, MAP_PRIVATE, file_, 0);
  if (data == MAP_FAILED) {
    const std::string reason = std::generic_category().message(errno);
    if (file_ >= 0) close(file_);
    fail("cannot read {}: {}", path, reason);
  }
  view_ = {static_cast<const char*>(data), static_cast<size_t>(size)};
  stamp_ = stamp();
}

Bytes::~Bytes() {
  if (file_ < 0) return;
  munmap(const_cast<char*>(view_.data()), view_.size());
  close(file_);
}

void Bytes::release(std::string_view part) const {
  if (file_ < 0) return;
  // A fault maps its neighbours too, up to this far.
  constexpr size_t kAround = 64 << 10;
  const auto offset = static_cast<size_t>(part.data() - view_.data());
  const size_t first = offset / kAround * kAround;
  madvise(const_cast<char*>(view_.data()) + first, std::min(offset + part.size() + kAround, view_.size()) - first,
          MADV_DONTNEED);
}

Bytes::Stamp Bytes::stamp() const {
  struct stat status{};
  fstat(file_, &status);
  return {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

void Bytes::check_unchanged() const {
  if (file_ >= 0 && stamp() != stamp_) fail("{} has been overwritten since it was loaded; load it again", path_);
}

}  // namespace kernelry
