// Decides what to measure next: first every variant as it is, then one tunable at a time from the best so far.
#pragma once

#include "plan/choice.h"

namespace kernelry::tune {

struct Setting {
  std::string variant;
  Dict tunables = {};
};

class Search {
 public:
  explicit Search(const Request& request);

  // Settings that do not depend on each other's times; none at the end. The very first is the default.
  std::vector<Setting> next();
  // For those that gave the right result.
  void report(const Setting& setting, double seconds);

 private:
  struct Line {
    Setting best;
    Dict values;  // to try, by tunable
    double seconds = std::numeric_limits<double>::infinity();
  };
  struct Sweep {
    size_t line;
    size_t tunable;
  };

  void plan_sweeps();

  std::vector<Line> lines_;  // one for each variant
  std::deque<Sweep> sweeps_;
  int rounds_ = 0;
};

}  // namespace kernelry::tune
