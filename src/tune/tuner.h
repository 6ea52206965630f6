// Shares a budget of time among workloads, and gives the device's tuning table their winners. Its front waits for the
// device after each step, and says how long the two took.
#pragma once

#include "tune/contest.h"

namespace kernelry::tune {

class Tuner {
 public:
  Tuner(Device device, std::vector<Workload> workloads, double seconds);

  bool done() const { return next_ == workloads_.size(); }

  // After a MustWait, call it again alike. At the end of a workload it gives its "operator" and "case", and why it was
  // "skipped" or else the "variant" and the "tunables" that won, their "seconds", and the "defaultVariant" with its
  // "defaultSeconds", which are null if it is wrong. It also says how many were "tried", and which were "rejected".
  Value step(double last);

  double progress() const;
  // The workload under way.
  std::string activity() const;
  const List& entries() const { return entries_; }

 private:
  Value finish(const Dict& report);

  Device device_;
  std::vector<Workload> workloads_;  // the small ones first, so that a slow device gets some done
  double seconds_;
  double spent_ = 0;
  double deadline_ = 0;             // of the contest
  double seconds_per_element_ = 0;  // of the last call that was slow
  size_t next_ = 0;
  std::unique_ptr<Contest> contest_;
  List entries_;
};

}  // namespace kernelry::tune
