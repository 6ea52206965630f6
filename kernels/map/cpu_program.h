// A formula on the CPU: each step is one loop over a block that stays in the L1 cache.
#pragma once

#include <array>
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

// Takes three arguments, and ignores those that it does not need. `out` may be one of them that has its type.
using Loop = void (*)(const Register* arguments, void* out, int64_t count);

// Arguments are numbered as a formula's registers are: the inputs, the constants, and each instruction's result.
struct Instruction {
  Loop loop;
  std::array<size_t, 3> arguments;
};

struct Code {
  std::vector<std::shared_ptr<const void>> constants;
  std::vector<Instruction> instructions;
};

class Program {
 public:
  // `inputs` and `output` are `real`, which is float32 or float64, or else bool or an integer type. The formula's
  // entropy, if it has any, is one more input.
  Program(const Formula& formula, std::span<const DType> inputs, DType output, DType real, int64_t isa);
  // Of an activation.
  Program(const Formula& formula, DType real, int64_t isa) : Program(formula, {&real, 1}, real, real, isa) {}

  size_t scratch_bytes() const { return blocks_ * kBlockBytes; }

  // For at most kBlock elements, unless it needs no scratch. `out` may be an input's memory.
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
  Code code_;
  std::vector<size_t> block_of_;  // each instruction's result but the last
  size_t blocks_ = 0;
};

}  // namespace kernelry::map
