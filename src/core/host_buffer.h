// Uninitialized host memory, aligned to a cache line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>

namespace kernelry {

class HostBuffer {
 public:
  HostBuffer() = default;
  // Throws an Error when the memory cannot be had.
  explicit HostBuffer(uint64_t bytes);

  void* data() const { return data_; }
  size_t size() const { return size_; }

 private:
  struct Free {
    void operator()(void* block) const { std::free(block); }
  };
  std::unique_ptr<void, Free> block_;
  void* data_ = nullptr;
  size_t size_ = 0;
};

}  // namespace kernelry
