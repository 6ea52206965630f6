// The memory behind a Tensor.
#pragma once

#include <functional>
#include <map>
#include <string>

#include "core/bytes.h"
#include "core/host_buffer.h"
#include "core/mutex.h"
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
  HostStorage(uint64_t bytes, bool constant) : buffer_(bytes), data_(buffer_.data()), constant_(constant) {}
  // Memory that the caller keeps alive.
  explicit HostStorage(void* borrowed) : data_(borrowed) {}
  // A constant that lies in `source`, at any address.
  HostStorage(std::shared_ptr<const Bytes> source, std::string_view part)
      : source_(std::move(source)), part_(part), data_(const_cast<char*>(part.data())), constant_(true) {}
  // A constant that `fetch` writes when it is first needed. Not thread-safe.
  HostStorage(uint64_t bytes, std::function<void(void*)> fetch);

  void read(const Tensor& tensor, void* destination) const override;
  bool on_host() const override { return true; }
  void* data() {
    if (fetch_) fetch_now();
    return data_;
  }
  bool constant() const { return constant_; }

  // See CpuContext::packed().
  const void* packed(std::string_view key, size_t bytes, const std::function<void(void*)>& fill);
  // To be called when the memory was written.
  void forget_packed();
  // Promises from now on what `constant` does.
  void freeze() { constant_ = true; }
  // Says that the memory will not be read again soon, because a copy of it serves.
  void rest() const {
    if (source_) source_->release(part_);
  }

 private:
  void fetch_now();

  std::function<void(void*)> fetch_;
  uint64_t bytes_to_fetch_ = 0;
  HostBuffer buffer_;
  std::shared_ptr<const Bytes> source_;
  std::string_view part_;
  void* data_ = nullptr;
  bool constant_ = false;
  Mutex mutex_;
  std::map<std::string, HostBuffer, std::less<>> packed_;
};

// Null for a tensor on a GPU.
HostStorage* host_storage(const Tensor& tensor);

// An uninitialized dense tensor on the host.
Tensor host_tensor(const Layout& dense);

// Over memory that the caller keeps alive.
Tensor borrowed_tensor(const View& view);

// The memory of a tensor on the host, for those who fill it.
MutableView writable(const Tensor& tensor);

}  // namespace kernelry
