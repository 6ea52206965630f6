// Noticing that the process has forked, after which its other threads and its GPU are gone.
#pragma once

#include <pthread.h>

#include <atomic>

namespace kernelry {

// Differs in a child from what it was in the parent. Much cheaper than getpid().
inline int fork_generation() {
  static std::atomic<int> generation{pthread_atfork(nullptr, nullptr, [] { ++generation; })};
  return generation.load(std::memory_order_relaxed);
}

}  // namespace kernelry
