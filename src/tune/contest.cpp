#include "tune/contest.h"

#include "core/digest.h"
#include "core/json.h"
#include "core/text.h"
#include "plan/composition.h"
#include "plan/plan.h"
#include "plan/recipe.h"

namespace kernelry::tune {
namespace {

constexpr size_t kRoundsOfSearch = 3;
// One round that is this much slower than the best is enough.
constexpr double kClearLoss = 1.3;
constexpr int64_t kMaxCalls = 1 << 16;

// The best of many noisy times is flattered, so it must then beat the default in rounds that alternate: in all pairs
// but one, and by this much in the median.
constexpr size_t kPairs = 7;
constexpr double kClearGain = 0.97;
// Seconds of work before that, in which an idle GPU raises its clock.
constexpr double kWarmUp = 0.15;

double median_of(std::vector<double> times) {
  std::ranges::sort(times);
  return times[times.size() / 2];
}

// Equal for settings that would do the same.
Value work_of(const Request& request, const Choice& choice) {
  if (choice.variant->composed()) return steps_of(choice);
  if (choice.variant->backend == "cpu") return List{choice.variant->spec["kernel"], choice.derived};
  return to_value(make_plan(request, choice));
}

}  // namespace

Contest::Contest(const Device& device, const Workload& workload, double round_seconds)
    : Contest(device, workload, round_seconds, workload.sample()) {}

Contest::Contest(const Device& device, const Workload& workload, double round_seconds, const Sample& sample)
    : device_(device),
      package_(workload.package),
      round_seconds_(round_seconds),
      request_(kernelry::bind(*package_, sample.call, device.info())),
      rig_(device, request_, sample) {}

void Contest::step(double last, double left) {
  switch (phase_) {
    case Phase::choose: return choose(left);
    case Phase::check: return check();
    case Phase::begin_heat:
      warmed_ = 0;
      phase_ = Phase::warm_up;
      return rig_.run(*heat_[0].executable, calls_);
    case Phase::warm_up: return warm_up(last);
    case Phase::heat: return race(last);
    case Phase::done: return;
  }
}

void Contest::choose(double left) {
  const double round = std::max(round_seconds_, usual_.seconds);
  const bool late = left < kWarmUp + round * static_cast<double>(2 * kPairs + heat_.size());
  if (late && (best_.executable || !heat_.empty())) unchecked_.clear();
  if (unchecked_.empty() && !heat_.empty()) {
    if (best_.executable) heat_.insert(heat_.begin(), best_);
    phase_ = Phase::begin_heat;
    return;
  }
  while (unchecked_.empty()) {
    const std::vector<Setting> settings = late && best_.executable ? std::vector<Setting>() : search_.next();
    if (settings.empty()) return begin_final();
    // All at once, so that their shaders compile side by side.
    for (const Setting& setting : settings) queue(setting);
  }
  try {
    rig_.start_check(*unchecked_.front().executable);
    phase_ = Phase::check;
  } catch (const Error& error) {
    reject(unchecked_.front().setting, error.what());
    unchecked_.pop_front();
  }
  ++tried_;
}

void Contest::queue(const Setting& setting) {
  const bool usual = usual_variant_.empty();
  if (usual) usual_variant_ = setting.variant;
  try {
    const Choice choice = choose_variant(request_, setting.variant, setting.tunables);
    const auto dense = [](const std::optional<Operand>& input) { return !input || input->layout.is_dense(); };
    if (choice.variant->wants_dense() &&
        !(std::ranges::all_of(request_.inputs, dense) && std::ranges::all_of(request_.outputs, &Layout::is_dense)))
      fail("the variant {} needs dense copies, which are not timed", setting.variant);
    if (seen_.insert(digest_of(to_json(work_of(request_, choice)))).second)
      unchecked_.push_back({setting, prepare_call(device_.backend(), request_, choice)});
  } catch (const Error&) {
    if (usual) throw;  // any other just does not suit this call or this device
  }
}

void Contest::check() {
  std::string failure;
  try {
    failure = rig_.end_check();
  } catch (const Error& error) {
    failure = error.what();
  }
  failure.empty() ? heat_.push_back(unchecked_.front()) : reject(unchecked_.front().setting, failure);
  if (failure.empty() && tried_ == 1) usual_ = heat_.back();
  unchecked_.pop_front();
  phase_ = Phase::choose;
}

void Contest::reject(const Setting& setting, const std::string& why) {
  rejected_.emplace_back(Dict{{"variant", setting.variant}, {"tunables", setting.tunables}, {"why", why}});
}

// All of a heat make as many calls in a round, and so share the cost of the wait alike.
void Contest::warm_up(double last) {
  warmed_ += last;
  const bool short_round = last < round_seconds_ && calls_ < kMaxCalls;
  if (short_round) calls_ = std::min(calls_ * (last < round_seconds_ / 8 ? 8 : 2), kMaxCalls);
  if (!short_round && (!final_ || warmed_ > kWarmUp)) phase_ = Phase::heat;
  rig_.run(*heat_[runner_ = 0].executable, calls_);
}

void Contest::race(double last) {
  heat_[runner_].rounds.push_back(last / static_cast<double>(calls_));
  if (++runner_ == heat_.size()) {
    runner_ = 0;
    if (heat_[0].rounds.size() == (final_ ? kPairs : kRoundsOfSearch)) return final_ ? end_final() : end_heat();
  }
  // One that has clearly lost repeats its time instead of its round.
  const auto least = [](const Candidate& one) { return one.rounds.empty() ? 0 : std::ranges::min(one.rounds); };
  const double leader = least(*std::ranges::min_element(heat_, {}, least));
  if (!final_ && leader > 0 && least(heat_[runner_]) > kClearLoss * leader)
    return race(least(heat_[runner_]) * static_cast<double>(calls_));
  rig_.run(*heat_[runner_].executable, calls_);
}

void Contest::end_heat() {
  // Times of different heats compare through the one that has run in both.
  const double scale = best_.executable ? best_.seconds / std::ranges::min(heat_[0].rounds) : 1;
  for (Candidate& one : heat_) {
    one.seconds = scale * std::ranges::min(std::exchange(one.rounds, {}));
    search_.report(one.setting, one.seconds);
    if (one.executable == usual_.executable) usual_ = one;
    if (!best_.executable || one.seconds < best_.seconds) best_ = one;
  }
  heat_.clear();
  phase_ = Phase::choose;
}

void Contest::begin_final() {
  final_ = usual_.executable && best_.seconds < kClearGain * usual_.seconds;
  if (usual_.executable && !final_) best_ = usual_;
  heat_ = {usual_, best_};
  phase_ = final_ ? Phase::begin_heat : Phase::done;
}

void Contest::end_final() {
  size_t wins = 0;
  for (size_t i = 0; i < kPairs; ++i) wins += heat_[1].rounds[i] < heat_[0].rounds[i] ? 1 : 0;
  usual_.seconds = median_of(heat_[0].rounds);
  best_.seconds = median_of(heat_[1].rounds);
  if (wins + 1 < kPairs || best_.seconds > kClearGain * usual_.seconds) best_ = usual_;
  phase_ = Phase::done;
}

Dict Contest::report() const {
  Dict report{{"tried", tried_}, {"rejected", rejected_}, {"defaultVariant", usual_variant_}};
  if (!best_.executable) report.emplace_back("skipped", "no candidate gives the right result");
  if (best_.executable) report = merged(report, without(entry(), keys_of(tuning_key(request_)))).as_dict();
  return report;
}

Value Contest::entry() const {
  if (!best_.executable) return {};
  return merged(tuning_key(request_), Dict{{"variant", best_.setting.variant},
                                           {"tunables", best_.setting.tunables},
                                           {"seconds", best_.seconds},
                                           {"defaultSeconds", usual_.executable ? Value(usual_.seconds) : nullptr}});
}

}  // namespace kernelry::tune
