// Whole dense tensors in the type that they are computed in, for CPU kernels that do much with each element.
#pragma once

#include "core/arithmetic.h"
#include "core/host_buffer.h"
#include "cpu/convert.h"
#include "cpu/pieces.h"
#include "kernelry/cpu_kernel.h"

namespace kernelry {

// A tensor that has the type T already is used in place. One that is absent or empty gives null.
template <class T>
class WideTensors {
 public:
  WideTensors(CpuContext& context, int64_t isa) : context_(&context), isa_(isa) {}

  const T* read(const View& input) {
    if (input.data == nullptr || input.shape.count() == 0) return nullptr;
    if (input.dtype == dtype_of<T>) return static_cast<const T*>(input.data);
    T* wide = allocate(input.shape.count());
    in_runs(input, [&](const cpu::Converter& converter, int64_t first, int64_t count) {
      converter.widen(input.data, first, 1, count, wide + first);
    });
    return wide;
  }

  // What is written there reaches the output by finish().
  T* write(const MutableView& output) {
    if (output.shape.count() == 0) return nullptr;
    if (output.dtype == dtype_of<T>) return static_cast<T*>(output.data);
    return pending_.emplace_back(&output, allocate(output.shape.count())).second;
  }

  // Uninitialized, and as lasting as this object.
  T* allocate(int64_t count) {
    return static_cast<T*>(buffers_.emplace_back(checked_multiply(count, sizeof(T))).data());
  }

  void finish() {
    for (const auto& output : pending_) {
      in_runs(*output.first, [&](const cpu::Converter& converter, int64_t first, int64_t count) {
        converter.narrow(output.second + first, count, output.first->data, first);
      });
    }
  }

 private:
  void in_runs(const Layout& layout, const auto& convert) {
    constexpr int64_t kRun = 1 << 16;
    const cpu::Converter converter(layout.dtype, dtype_of<T>, isa_);
    for_each_piece(*context_, layout.shape.count(), kRun,
                   [&](int64_t first, int64_t count) { convert(converter, first, count); });
  }

  CpuContext* context_;
  int64_t isa_;
  std::vector<HostBuffer> buffers_;
  std::vector<std::pair<const MutableView*, T*>> pending_;
};

}  // namespace kernelry
