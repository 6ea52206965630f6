// The select family keeps some of a tensor's elements or slices, and counts them. This is its part on the CPU.
#pragma once

#include <functional>
#include <vector>

#include "kernelry/cpu_kernel.h"

namespace kernelry::select {

// Which of the first `count` elements of a dense tensor are not zero.
class Marks {
 public:
  Marks(const View& tensor, int64_t count, CpuContext& context);

  int64_t total() const { return ranks_.back(); }

  // Calls visit(rank, places) for batches of them, on the device's threads. `rank` counts those before a batch.
  void for_each_batch(CpuContext& context, const std::function<void(int64_t, std::span<const int64_t>)>& visit) const;

 private:
  std::vector<uint64_t> bits_;
  std::vector<int64_t> ranks_;  // of each task's first, and of the end
};

// A dense tensor as [outer, length, inner]. A slice has one place in the middle.
struct Slices {
  int64_t outer = 1;
  int64_t length = 0;
  int64_t inner = 1;

  // From the result of the manifest function slicesOf(tensor, axis).
  static Slices from_value(const Value& value);

  // Copies those at `places` into a dense [outer, their number, inner].
  void take(const View& x, std::span<const int64_t> places, void* y, CpuContext& context) const;
};

// The same for rows of `inner` elements, on one thread.
void take_rows(DType dtype, const void* x, std::span<const int64_t> places, int64_t inner, void* y);

// Gives all counted outputs that size.
void write_count(std::span<const MutableView> outputs, int64_t count);

}  // namespace kernelry::select
