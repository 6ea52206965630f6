// Finds the fastest right setting for one workload, step by step. It never waits for the device, and has no clock.
#pragma once

#include "tune/rig.h"
#include "tune/search.h"

namespace kernelry::tune {

class Contest {
 public:
  // Each timed round takes about `round_seconds`.
  Contest(const Device& device, const Workload& workload, double round_seconds);
  Contest(const Contest&) = delete;
  Contest& operator=(const Contest&) = delete;
  ~Contest() = default;

  // `last` is how long the step before took until the device was idle. After a MustWait, call it again alike.
  // It stops searching when little is `left` of its time.
  void step(double last, double left);
  bool done() const { return phase_ == Phase::done; }

  // What was tried and what won; see Tuner::step().
  Dict report() const;
  // For the tuning table; undefined if nothing won.
  Value entry() const;

 private:
  enum class Phase : uint8_t { choose, check, begin_heat, warm_up, heat, done };
  struct Candidate {
    Setting setting;
    std::shared_ptr<const Executable> executable;
    double seconds = 0;
    std::vector<double> rounds = {};  // of this heat
  };

  Contest(const Device& device, const Workload& workload, double round_seconds, const Sample& sample);

  void choose(double left);
  void queue(const Setting& setting);
  void check();
  void reject(const Setting& setting, const std::string& why);
  void warm_up(double last);
  void race(double last);
  void end_heat();
  void begin_final();
  void end_final();

  Device device_;
  std::shared_ptr<const Package> package_;
  double round_seconds_;
  Request request_;
  Rig rig_;
  Search search_{request_};

  Phase phase_ = Phase::choose;
  std::set<std::string> seen_;  // digests of what the candidates do, since many settings do the same
  std::deque<Candidate> unchecked_;
  // The right ones of a batch, after the best so far. They take turns, since a GPU's clock drifts with its load.
  std::vector<Candidate> heat_;
  size_t runner_ = 0;
  bool final_ = false;
  double warmed_ = 0;  // seconds
  Candidate usual_;    // without an executable if it is wrong
  Candidate best_;
  std::string usual_variant_;
  int64_t calls_ = 1;  // in a round
  int64_t tried_ = 0;
  List rejected_;
};

}  // namespace kernelry::tune
