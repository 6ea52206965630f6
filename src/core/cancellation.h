// The places where long work asks whether it is to stop.
#pragma once

#include <vector>

#include "kernelry/cancellation.h"

namespace kernelry {

// Those that cover a thread. Weak, because one may end on another thread, or out of turn.
using Cancellations = std::vector<std::weak_ptr<Cancellation::State>>;

// Throws if one of this thread's Cancellations says so.
void check_cancellation();

// The same, where no lock is held and no kernel is under way. So a front's own code may run here now and then.
void breathe();

// While it lives, this thread works for another, which waits for it, and stops when that one is to.
class Deputy {
 public:
  // What of_this_thread() gave there.
  explicit Deputy(const Cancellations* cancellations);
  Deputy(const Deputy&) = delete;
  Deputy& operator=(const Deputy&) = delete;
  ~Deputy();

  static const Cancellations* of_this_thread();
};

// That code, which may throw. It is set once, before any work.
void set_signal_check(void (*check)());

}  // namespace kernelry
