// Read-only bytes that constants can lie in without a copy: a mapped file, or memory with an owner.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace kernelry {

class Bytes {
 public:
  Bytes(std::string_view view, std::shared_ptr<const void> owner) : view_(view), owner_(std::move(owner)) {}
  // Maps a large file, and reads a small one.
  explicit Bytes(const std::string& path);
  Bytes(const Bytes&) = delete;
  Bytes& operator=(const Bytes&) = delete;
  ~Bytes();

  std::string_view view() const { return view_; }

  // Gives the pages of a part back to the system. They stay readable, and return when they are touched.
  void release(std::string_view part) const;
  // Throws if a mapped file has been written to, since its bytes would then be other ones, or gone.
  void check_unchanged() const;

 private:
  // The size, and the time of the last write.
  using Stamp = std::array<int64_t, 3>;
  Stamp stamp() const;

  std::string_view view_;
  std::shared_ptr<const void> owner_;
  std::string path_;
  int file_ = -1;  // of a mapping
  Stamp stamp_{};
};

}  // namespace kernelry
