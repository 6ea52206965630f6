// A mutex that no forked child finds locked: fork() waits until every thread has let go of all of them.
#pragma once

#include <mutex>

namespace kernelry {

class Mutex {
 public:
  void lock();
  void unlock();

 private:
  std::mutex mutex_;
};

}  // namespace kernelry
