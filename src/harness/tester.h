// Runs a package's test.json: every eligible variant on every case, with poisoned outputs and guards.
#pragma once

#include <functional>
#include <list>
#include <map>

#include "harness/cases.h"

namespace kernelry::harness {

struct Outcome {
  std::string name;     // of the case
  std::string variant;  // empty if the case never got that far
  std::string failure;  // empty if it passed
};

struct Selection {
  // Only the cases whose names contain this. With none, a variant that no case reaches is a failure.
  std::string_view filter = {};
  // Each case in one type and with one variant, which take turns; and with others only to reach every variant.
  bool quick = false;
};

// Goes step by step, so that a front which cannot wait for its device may let it catch up in between.
class Tester {
 public:
  Tester(Kernel kernel, const Selection& selection);
  Tester(const Tester&) = delete;
  Tester& operator=(const Tester&) = delete;
  ~Tester() = default;

  bool done() const { return steps_.empty(); }
  // After a MustWait, the next call repeats the step.
  std::optional<Outcome> step();

  // The share of the cases that have been begun.
  double progress() const;

 private:
  struct Attempt;
  using Step = std::function<std::optional<Outcome>()>;

  // Puts the case's steps next in line. A `spare` one has them only for variants that none has reached.
  void begin(const Case& one, bool spare);

  Kernel kernel_;
  std::list<Step> steps_;
  bool quick_;
  std::map<std::string, int> reached_;              // how often
  std::map<std::string, std::string> passed_over_;  // for each variant, one reason
  size_t cases_ = 0;
  size_t begun_ = 0;
};

// All the steps, on a device that can be waited for.
void test_kernel(const Kernel& kernel, const Selection& selection, const std::function<void(const Outcome&)>& report);

}  // namespace kernelry::harness
