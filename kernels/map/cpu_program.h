// A formula on the CPU: each step is one loop over a block that stays in the L1 cache.
#pragma once

#include <span>

#include "map/formula.h"

namespace kernelry::map {

// A block's values. With `mask` 0 every index reads the same first kRepeated, which is how constants are held.
struct Register {
  const void* data;
  int64_t mask;
};

inline constexpr int64_t kBlock = 1024;
inline constexpr int64_t kRepeated = 64;
// Room for a block of any type, and a line more, so that blocks fall into different cache sets.
inline constexpr size_t kBlockBytes = kBlock * 8 + 64;

// Takes three arguments, and ignores those that it does not need. `out` may be one of them.
using Loop = void (*)(const Register* arguments, void* out, int64_t count);

// Null for a primitive that is not among them. Reals are of the type `real`, float32 or float64.
Loop vector_loop(std::string_view op, DType real, int64_t isa);
Loop scalar_loop(std::string_view op, DType real);

class Program {
 public:
  Program(const Formula& formula, DType real, int64_t isa);

  size_t scratch_bytes() const { return (loops_.size() - 1) * kBlockBytes; }

  // For at most kBlock elements. `out` may be an input's memory.
  void run(std::span<const Register> inputs, void* out, int64_t count, void* scratch) const;

  // An activation, in place, for any count.
  template <class T>
  void apply(T* values, int64_t count, void* scratch) const {
    for (int64_t done = 0; done < count; done += kBlock) {
      const Register x{values + done, -1};
      run({&x, 1}, values + done, std::min(kBlock, count - done), scratch);
    }
  }

 private:
  Formula formula_;
  std::vector<Loop> loops_;
  std::vector<std::shared_ptr<const void>> constants_;
};

}  // namespace kernelry::map
