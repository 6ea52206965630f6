// Views of Python's arrays, and NumPy arrays of tensors, both without a copy.
#pragma once

#include <nanobind/ndarray.h>

#include "kernelry/tensor.h"
#include "values.h"

namespace kernelry::python {

// Keeps an array's memory in place while a call uses it. Create and destroy it with the GIL held.
class BorrowedArray {
 public:
  // `what` names the array in errors.
  BorrowedArray(nb::handle object, std::string_view what, bool writable);
  BorrowedArray(const BorrowedArray&) = delete;
  BorrowedArray& operator=(const BorrowedArray&) = delete;
  ~BorrowedArray() { release(); }

  const View& view() const { return view_; }

 private:
  bool try_buffer(nb::handle object, bool writable);
  bool try_dlpack(nb::handle object, bool writable);
  void release();

  Py_buffer buffer_{};
  nb::ndarray<nb::ro> capsule_;
  View view_;
};

// Shares the memory of a dense tensor on the host.
nb::object as_numpy(const Tensor& tensor);

}  // namespace kernelry::python
