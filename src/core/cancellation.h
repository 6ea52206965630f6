// The places where long work asks whether it is to stop.
#pragma once

namespace kernelry {

// Throws if one of this thread's Cancellations says so.
void check_cancellation();

// The same, where no lock is held and no kernel is under way. So a front's own code may run here now and then.
void breathe();

// That code, which may throw. It is set once, before any work.
void set_signal_check(void (*check)());

}  // namespace kernelry
