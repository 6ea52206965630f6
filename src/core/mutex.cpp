#include "core/mutex.h"

#include <pthread.h>

#include <shared_mutex>

namespace kernelry {
namespace {

// Shared by those who hold a Mutex, and taken whole around a fork.
std::shared_mutex gate;
thread_local int held = 0;

// The child's thread is not the one that locked the gate, so it makes a new one.
[[maybe_unused]] const int kRegistered =
    pthread_atfork([] { gate.lock(); }, [] { gate.unlock(); }, [] { new (&gate) std::shared_mutex(); });

}  // namespace

void Mutex::lock() {
  if (held++ == 0) gate.lock_shared();
  mutex_.lock();
}

void Mutex::unlock() {
  mutex_.unlock();
  if (--held == 0) gate.unlock_shared();
}

}  // namespace kernelry
