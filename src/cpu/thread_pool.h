// A small pool for parallel loops.
#pragma once

#include <atomic>
#include <cstddef>

namespace kernelry::cpu {

// The CPUs that the process's affinity and its cgroup's quota allow.
int available_cpus();

// The caller works too, and a loop ends when its tasks are done, not when every thread has shown up. So more threads
// than cores cost little. Threads start at the first loop, and again after a fork.
class ThreadPool {
 public:
  explicit ThreadPool(int threads);
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // Runs on the calling thread alone while the pool is busy with another loop. Rethrows a task's exception.
  void run(size_t count, void (*task)(const void*, size_t), const void* state);

 private:
  class Team;
  Team& team();

  int threads_;
  std::atomic<Team*> team_{nullptr};
};

}  // namespace kernelry::cpu
