// Ends work that takes too long.
#pragma once

#include <limits>
#include <memory>

namespace kernelry {

// While one lives, it covers what the thread that made it does: loading, runs and calls. Once it is cancelled, or its
// time is up, those throw an Error, and what they used stays usable. Work that a GPU has begun goes on to its end.
class Cancellation {
 public:
  explicit Cancellation(double seconds = std::numeric_limits<double>::infinity());
  Cancellation(const Cancellation&) = delete;
  Cancellation& operator=(const Cancellation&) = delete;
  ~Cancellation();

  // From any thread, or from a signal's handler.
  void cancel() const;

  struct State;

 private:
  std::shared_ptr<State> state_;
};

}  // namespace kernelry
