#include "cpu/thread_pool.h"

#include <hwy/cache_control.h>
#include <sched.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <fstream>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "core/arithmetic.h"
#include "core/cancellation.h"
#include "core/fork.h"

namespace kernelry::cpu {
namespace {

// Waking a sleeping thread takes some 80 µs, so a worker keeps looking through the gap between two calls.
constexpr std::chrono::microseconds kSpinTime{1000};

// Now and then it yields, so that a thread with work gets the core when there are too few.
void spin_once(int turn) {
  if (turn % 128 == 0) return std::this_thread::yield();
  hwy::Pause();
}

int quota_cpus() {
  int64_t quota = 0;
  int64_t period = 0;
  std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period;
  if (period <= 0) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  return quota > 0 && period > 0 ? static_cast<int>(ceil_div(quota, period)) : 0;
}

}  // namespace

int available_cpus() {
  int count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) == 0) count = CPU_COUNT(&allowed);
#endif
  const int quota = quota_cpus();
  return std::max(quota > 0 ? std::min(count, quota) : count, 1);
}

class ThreadPool::Team {
 public:
  explicit Team(int threads) : shares_(threads) {
    try {
      for (size_t i = 1; i < shares_.size(); ++i) workers_.emplace_back([this, i] { serve(i); });
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): the others take the missing threads' shares
    }
  }

  ~Team() {
    stopping_ = true;
    announce();
    for (std::thread& worker : workers_) worker.join();
  }

  bool alive() const { return generation_ == fork_generation(); }

  bool try_run(size_t count, void (*task)(const void*, size_t), const void* state) {
    if (busy_.exchange(true, std::memory_order_acquire)) return false;
    task_ = task;
    state_ = state;
    cancellations_ = Deputy::of_this_thread();
    unfinished_.store(count, std::memory_order_relaxed);
    for (size_t i = 0; i < shares_.size(); ++i) {
      const auto bound = [&](size_t share) { return (count * share + shares_.size() - 1) / shares_.size(); };
      shares_[i].range.store(uint64_t{bound(i)} << 32 | bound(i + 1), std::memory_order_release);
    }
    announce();
    work(0);
    for (int turn = 1; unfinished_.load(std::memory_order_acquire) != 0; ++turn) spin_once(turn);
    const std::exception_ptr failure = std::exchange(failure_, nullptr);
    if (failure) failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (failure) std::rethrow_exception(failure);
    return true;
  }

 private:
  // The tasks that a thread takes first, as next << 32 | end. Getting the same ones in each loop keeps its cache warm.
  struct alignas(128) Share {
    std::atomic<uint64_t> range{0};
  };

  void announce() {
    ++loops_;
    if (sleepers_ == 0) return;
    const std::scoped_lock lock(mutex_);
    wake_.notify_all();
  }

  // The loop cannot end before a claimed task does, so even a thread that wakes late reads the right task_.
  void work(size_t self) {
    for (size_t step = 0; step < shares_.size() && unfinished_.load(std::memory_order_relaxed) != 0; ++step) {
      std::atomic<uint64_t>& range = shares_[(self + step) % shares_.size()].range;
      size_t done = 0;
      for (uint64_t seen = range.load(std::memory_order_relaxed); seen >> 32 < (seen & UINT32_MAX);) {
        // The owner takes from the front and the others from the back.
        const uint64_t rest = step == 0 ? seen + (uint64_t{1} << 32) : seen - 1;
        if (!range.compare_exchange_weak(seen, rest, std::memory_order_acquire, std::memory_order_relaxed)) continue;
        execute(step == 0 ? seen >> 32 : rest & UINT32_MAX);
        ++done;
        seen = rest;
      }
      if (done > 0) unfinished_.fetch_sub(done, std::memory_order_release);
    }
  }

  void execute(size_t index) {
    if (failed_.load(std::memory_order_relaxed)) return;
    try {
      const Deputy deputy(cancellations_);
      check_cancellation();
      task_(state_, index);
    } catch (...) {
      const std::scoped_lock lock(mutex_);
      failed_.store(true, std::memory_order_relaxed);
      failure_ = std::current_exception();
    }
  }

  void serve(size_t self) {
    for (uint64_t seen = 0; !stopping_; work(self)) {
      const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
      for (int turn = 1; loops_ == seen; ++turn) {
        spin_once(turn);
        if (turn % 128 != 0 || std::chrono::steady_clock::now() < deadline) continue;
        std::unique_lock lock(mutex_);
        ++sleepers_;
        wake_.wait(lock, [&] { return loops_ != seen; });
        --sleepers_;
      }
      seen = loops_;
    }
  }

  const int generation_ = fork_generation();
  std::vector<Share> shares_;
  void (*task_)(const void*, size_t) = nullptr;
  const void* state_ = nullptr;
  const Cancellations* cancellations_ = nullptr;
  std::exception_ptr failure_;
  std::atomic<bool> failed_{false};
  std::atomic<bool> busy_{false};
  alignas(128) std::atomic<size_t> unfinished_{0};
  alignas(128) std::atomic<uint64_t> loops_{0};
  std::atomic<bool> stopping_{false};
  std::atomic<int> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::thread> workers_;
};

ThreadPool::ThreadPool(int threads) : threads_(threads) {}

// A team from before a fork has no threads to join and perhaps a locked mutex, so it is abandoned.
ThreadPool::~ThreadPool() {
  if (const Team* team = team_; team != nullptr && team->alive()) delete team;
}

ThreadPool::Team& ThreadPool::team() {
  Team* present = team_;
  if (present != nullptr && present->alive()) return *present;
  auto fresh = std::make_unique<Team>(threads_);
  return team_.compare_exchange_strong(present, fresh.get()) ? *fresh.release() : *present;
}

void ThreadPool::run(size_t count, void (*task)(const void*, size_t), const void* state) {
  if (threads_ > 1 && count > 1 && count <= UINT32_MAX && team().try_run(count, task, state)) return;
  for (size_t i = 0; i < count; ++i) {
    check_cancellation();
    task(state, i);
  }
}

}  // namespace kernelry::cpu
