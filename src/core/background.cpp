#include "core/background.h"

#include <chrono>
#include <system_error>

namespace kernelry {

void Background::add(std::function<void()> job, size_t size) {
  std::erase_if(threads_, [](const std::future<void>& thread) {
    return thread.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
  });
  const std::scoped_lock lock(mutex_);
  const auto added = waiting_.emplace(size, std::move(job));
  if (working_ == max_threads_) return;
  try {
    threads_.push_back(std::async(std::launch::async, &Background::work, this));
    ++working_;
  } catch (const std::system_error&) {
    waiting_.erase(added);  // whoever asks for the result will compute it
  }
}

void Background::work() {
  std::unique_lock lock(mutex_);
  while (!waiting_.empty()) {
    std::function<void()> job = std::move(waiting_.begin()->second);
    waiting_.erase(waiting_.begin());
    lock.unlock();
    job();
    job = nullptr;
    lock.lock();
  }
  --working_;
}

}  // namespace kernelry
