// An array whose size is given at run time, and which needs no allocation while it is short.
#pragma once

#include <array>
#include <span>
#include <vector>

namespace kernelry {

template <class T, size_t kInline>
class SmallArray : public std::span<T> {
 public:
  explicit SmallArray(size_t size) : heap_(size > kInline ? size : 0) {
    std::span<T>::operator=({size > kInline ? heap_.data() : inline_.data(), size});
  }
  SmallArray(const SmallArray&) = delete;
  SmallArray& operator=(const SmallArray&) = delete;
  ~SmallArray() = default;

 private:
  std::array<T, kInline> inline_{};
  std::vector<T> heap_;
};

}  // namespace kernelry
