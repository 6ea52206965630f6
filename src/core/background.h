// Runs jobs in order of arrival on a bounded number of threads, which exist only while there is work.
#pragma once

#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <vector>

namespace kernelry {

// Its destructor waits for the jobs. Jobs are added from one thread at a time.
class Background {
 public:
  // With no threads, a job runs when its result is first asked for.
  explicit Background(size_t max_threads) : max_threads_(max_threads) {}

  template <class Job>
  auto start(Job job) {
    const auto result = std::async(std::launch::deferred, std::move(job)).share();
    if (max_threads_ > 0) add([result] { result.wait(); });
    return result;
  }

 private:
  void add(std::function<void()> job);
  void work();

  size_t max_threads_;
  std::mutex mutex_;
  std::deque<std::function<void()>> waiting_;
  size_t working_ = 0;
  std::vector<std::future<void>> threads_;  // last, so that they end first
};

}  // namespace kernelry
