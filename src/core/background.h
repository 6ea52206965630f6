// Runs jobs on a bounded number of threads, which exist only while there is work.
#pragma once

#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <vector>

namespace kernelry {

// Its destructor waits for the jobs. Jobs are added from one thread at a time.
class Background {
 public:
  // With no threads, a job runs when its result is first asked for.
  explicit Background(size_t max_threads) : max_threads_(max_threads) {}

  // Of the jobs that wait, the largest goes first, so that none is left to run alone at the end.
  template <class Job>
  auto start(Job job, size_t size = 0) {
    auto result = std::async(std::launch::deferred, std::move(job)).share();
    if (max_threads_ > 0) add([result] { result.wait(); }, size);
    return result;
  }

 private:
  void add(std::function<void()> job, size_t size);
  void work();

  size_t max_threads_;
  std::mutex mutex_;
  std::multimap<size_t, std::function<void()>, std::greater<>> waiting_;
  size_t working_ = 0;
  std::vector<std::future<void>> threads_;  // last, so that they end first
};

}  // namespace kernelry
