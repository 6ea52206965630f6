// Hands out host tensors, and reuses the memory of those that their holders have dropped since. Fresh memory of that
// size comes from the system, whose page faults can take longer than computing the tensor. Not thread-safe.
#pragma once

#include "core/storage.h"

namespace kernelry {

class Recycler {
 public:
  // Uninitialized, and without gaps.
  Tensor take(const Layout& layout);
  // Forgets the memory that neither this round nor the one before has taken.
  void end_round();

 private:
  struct Block {
    std::shared_ptr<Storage> storage;
    uint64_t bytes;
    int age;
  };
  std::vector<Block> blocks_;
};

}  // namespace kernelry
