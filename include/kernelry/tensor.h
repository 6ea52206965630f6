// A tensor that owns its memory, on the host or on a GPU.
#pragma once

#include <memory>
#include <vector>

#include "kernelry/view.h"

namespace kernelry {

class Storage;

// Copies share the memory. Only a call that names the tensor as its output changes the elements.
class Tensor {
 public:
  Tensor() = default;
  // `offset` counts elements from the start of the storage.
  Tensor(std::shared_ptr<Storage> storage, const Layout& layout, int64_t offset = 0)
      : storage_(std::move(storage)), layout_(layout), offset_(offset) {}

  DType dtype() const { return layout_.dtype; }
  const Shape& shape() const { return layout_.shape; }
  const Layout& layout() const { return layout_; }
  bool on_host() const;

  // The elements in place. Throws for a tensor on a GPU.
  View view() const;
  // Copies the elements to dense host memory of the same shape and type, waiting for the device if need be.
  void read(const MutableView& destination) const;

  template <class T>
  std::vector<T> to_vector() const {
    std::vector<T> elements(static_cast<size_t>(shape().count()));
    read(MutableView(elements.data(), shape()));
    return elements;
  }

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  int64_t offset() const { return offset_; }

 private:
  std::shared_ptr<Storage> storage_;
  Layout layout_;
  int64_t offset_ = 0;
};

}  // namespace kernelry
