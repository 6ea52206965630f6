#include "core/cancellation.h"

#include <atomic>
#include <cmath>

#include "core/clock.h"
#include "core/text.h"

namespace kernelry {

struct Cancellation::State {
  explicit State(double seconds) : seconds(seconds), deadline(now() + seconds) {}

  double seconds;
  double deadline;
  std::atomic<bool> cancelled = false;
};

namespace {

constexpr double kSecondsBetweenSignalChecks = 0.1;

void (*signal_check)() = nullptr;

Cancellations& cancellations() {
  thread_local Cancellations all;
  return all;
}

thread_local const Cancellations* borrowed = nullptr;

void forget_ended() {
  std::erase_if(cancellations(), [](const auto& one) { return one.expired(); });
}

}  // namespace

Cancellation::Cancellation(double seconds) : state_(std::make_shared<State>(seconds)) {
  if (!(seconds >= 0)) fail("the time allowed is {} seconds, but must be 0 or more", seconds);
  forget_ended();
  cancellations().push_back(state_);
}

Cancellation::~Cancellation() {
  state_.reset();
  forget_ended();
}

void Cancellation::cancel() const { state_->cancelled = true; }

void check_cancellation() {
  for (const auto& held : borrowed != nullptr ? *borrowed : cancellations()) {
    const auto state = held.lock();
    if (!state) continue;
    if (state->cancelled) refuse("it was cancelled");
    if (std::isfinite(state->deadline) && now() >= state->deadline)
      refuse("it was cancelled after the {} seconds allowed", state->seconds);
  }
}

void breathe() {
  check_cancellation();
  thread_local double next = 0;
  if (signal_check == nullptr || now() < next) return;
  next = now() + kSecondsBetweenSignalChecks;
  signal_check();
}

Deputy::Deputy(const Cancellations* cancellations) { borrowed = cancellations; }
Deputy::~Deputy() { borrowed = nullptr; }
const Cancellations* Deputy::of_this_thread() { return &cancellations(); }

void set_signal_check(void (*check)()) { signal_check = check; }

}  // namespace kernelry
