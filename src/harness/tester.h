// Runs a package's test.json: every eligible variant on every case, with poisoned outputs and guards.
#pragma once

#include <functional>
#include <list>
#include <set>

#include "harness/cases.h"

namespace kernelry::harness {

struct Outcome {
  std::string name;     // of the case
  std::string variant;  // empty if the case never got that far
  std::string failure;  // empty if it passed
};

// Goes step by step, so that a front which cannot wait for its device may let it catch up in between.
class Tester {
 public:
  // For the cases whose names contain `filter`. With no filter, a variant that no case reaches is a failure.
  Tester(Kernel kernel, std::string_view filter);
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

  // Puts the case's steps next in line.
  void begin(const Case& one);

  Kernel kernel_;
  std::list<Step> steps_;
  std::set<std::string> reached_;
  std::map<std::string, std::string> passed_over_;  // for each variant, one reason
  size_t cases_ = 0;
  size_t begun_ = 0;
};

// All the steps, on a device that can be waited for.
void test_kernel(const Kernel& kernel, std::string_view filter, const std::function<void(const Outcome&)>& report);

}  // namespace kernelry::harness
