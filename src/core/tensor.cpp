#include "core/copy.h"
#include "core/storage.h"
#include "core/strided.h"

namespace kernelry {

bool Tensor::on_host() const {
  if (!storage_) fail("the tensor was default-constructed and holds nothing");
  return storage_->on_host();
}

View Tensor::view() const {
  HostStorage* host = host_storage(*this);
  if (host == nullptr) fail("the tensor is on a GPU; read() or to_vector() copies it to the host");
  return {advance(host->data(), offset_, dtype()), layout_};
}

void Tensor::read(const MutableView& destination) const {
  on_host();
  if (destination.dtype != dtype() || destination.shape != shape() || !destination.is_dense()) {
    fail("cannot read a {} {} tensor into {} {} memory{}", name_of(dtype()), to_string(shape()),
         name_of(destination.dtype), to_string(destination.shape), destination.is_dense() ? "" : " that is not dense");
  }
  if (shape().count() > 0) storage_->read(*this, destination.data);
}

HostStorage::HostStorage(uint64_t bytes, std::function<void(void*)> fetch)
    : fetch_(std::move(fetch)), bytes_to_fetch_(bytes), constant_(true) {}

void HostStorage::fetch_now() {
  buffer_ = HostBuffer(bytes_to_fetch_);
  data_ = buffer_.data();
  fetch_(data_);
  fetch_ = nullptr;
}

void HostStorage::read(const Tensor& tensor, void* destination) const {
  copy_elements(tensor.view(), tensor.dtype(), destination);
}

const void* HostStorage::packed(std::string_view key, size_t bytes, const std::function<void(void*)>& fill) {
  if (!constant_) return nullptr;
  const std::scoped_lock lock(mutex_);
  if (const auto found = packed_.find(key); found != packed_.end()) return found->second.data();
  HostBuffer buffer(bytes);
  fill(buffer.data());
  rest();
  return packed_.emplace(key, std::move(buffer)).first->second.data();
}

void HostStorage::forget_packed() {
  if (!constant_) return;
  const std::scoped_lock lock(mutex_);
  packed_.clear();
}

HostStorage* host_storage(const Tensor& tensor) {
  return tensor.on_host() ? static_cast<HostStorage*>(tensor.storage().get()) : nullptr;
}

Tensor host_tensor(const Layout& dense) {
  return {std::make_shared<HostStorage>(bytes_of(dense.dtype, dense.shape.count()), false), dense};
}

Tensor borrowed_tensor(const View& view) { return {std::make_shared<HostStorage>(const_cast<void*>(view.data)), view}; }

MutableView writable(const Tensor& tensor) { return {const_cast<void*>(tensor.view().data), tensor.layout()}; }

}  // namespace kernelry
