// Non-owning strided views of host memory.
#pragma once

#include "kernelry/dtype.h"
#include "kernelry/shape.h"

namespace kernelry {

// How a tensor's elements lie in memory, relative to the element whose indices are all zero.
struct Layout {
  Layout() = default;
  Layout(DType dtype, const Shape& shape) : dtype(dtype), shape(shape), strides(dense_strides(shape)) {}
  Layout(DType dtype, const Shape& shape, const Strides& strides);

  // Whether the elements lie in row-major order without gaps.
  bool is_dense() const;

  DType dtype = DType::float32;
  Shape shape;
  Strides strides;
};

struct View : Layout {
  View() = default;
  View(const void* data, const Layout& layout) : Layout(layout), data(data) {}
  template <class T>
  View(const T* data, const Shape& shape) : Layout(dtype_of<T>, shape), data(data) {}
  template <class T>
  View(const T* data, const Shape& shape, const Strides& strides) : Layout(dtype_of<T>, shape, strides), data(data) {}

  const void* data = nullptr;
};

struct MutableView : Layout {
  MutableView() = default;
  MutableView(void* data, const Layout& layout) : Layout(layout), data(data) {}
  template <class T>
  MutableView(T* data, const Shape& shape) : Layout(dtype_of<T>, shape), data(data) {}

  void* data = nullptr;
};

}  // namespace kernelry
