// Runs of elements on their way between a tensor's type and the one that they are computed in.
#pragma once

#include <cstdint>

#include "kernelry/dtype.h"

namespace kernelry::cpu {

struct Converter {
  // `wide` is float32 or float64 for floats, and int64 for integers and bool, which wrap when they are narrowed.
  // int32 can also be widened, though not narrowed, as float32.
  Converter(DType stored, DType wide, int64_t isa);

  // Reads `count` elements that lie `step` apart, from the element `offset` on.
  void widen(const void* data, int64_t offset, int64_t step, int64_t count, void* to) const {
    widen_(static_cast<const char*>(data) + offset * size_, step, count, to);
  }

  // The same, but in place if nothing needs doing.
  template <class T>
  const T* read(const void* data, int64_t offset, int64_t step, int64_t count, T* buffer) const {
    if (same && step == 1) return static_cast<const T*>(data) + offset;
    widen(data, offset, step, count, buffer);
    return buffer;
  }

  void narrow(const void* from, int64_t count, void* data, int64_t offset, int64_t step = 1) const {
    narrow_(from, count, static_cast<char*>(data) + offset * size_, step);
  }

  using Widen = void (*)(const void* from, int64_t step, int64_t count, void* to);
  using Narrow = void (*)(const void* from, int64_t count, void* to, int64_t step);

  bool same;  // whether both types are one

 private:
  int64_t size_;
  Widen widen_;
  Narrow narrow_;
};

}  // namespace kernelry::cpu
