// The memory behind a Tensor.
#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "core/host_buffer.h"
#include "kernelry/tensor.h"

namespace kernelry {

class Storage {
 public:
  virtual ~Storage() = default;
  // Copies `tensor`, which lies in this storage, to dense host memory.
  virtual void read(const Tensor& tensor, void* destination) const = 0;
  virtual bool on_host() const { return false; }
};

class HostStorage final : public Storage {
 public:
  // `constant` promises that only calls write the memory, so what kernels derive from it may be kept.
  HostStorage(size_t bytes, bool constant) : buffer_(bytes), data_(buffer_.data()), constant_(constant) {}
  // Memory that the caller keeps alive.
  explicit HostStorage(void* borrowed) : data_(borrowed) {}

  void read(const Tensor& tensor, void* destination) const override;
  bool on_host() const override { return true; }
  void* data() const { return data_; }
  bool constant() const { return constant_; }

  // See CpuContext::packed().
  const void* packed(std::string_view key, size_t bytes, const std::function<void(void*)>& fill);
  // To be called when the memory was written.
  void forget_packed();

 private:
  HostBuffer buffer_;
  void* data_;
  bool constant_ = false;
  std::mutex mutex_;
  std::map<std::string, HostBuffer, std::less<>> packed_;
};

// Null for a tensor on a GPU.
HostStorage* host_storage(const Tensor& tensor);

// An uninitialized dense tensor on the host.
Tensor host_tensor(const Layout& dense);

// The memory of a tensor on the host, for those who fill it.
MutableView writable(const Tensor& tensor);

}  // namespace kernelry
