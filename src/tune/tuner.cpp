#include "tune/tuner.h"

#include "core/json.h"
#include "core/text.h"

namespace kernelry::tune {
namespace {

// A call this slow says how long larger ones will take.
constexpr double kSlowCall = 5e-3;
// The calls that measuring the default alone takes.
constexpr double kLeastCalls = 5;

}  // namespace

Tuner::Tuner(Device device, std::vector<Workload> workloads, double seconds)
    : device_(std::move(device)), workloads_(std::move(workloads)), seconds_(seconds) {
  if (!(seconds > 0)) fail("the time for tuning is {} seconds, but must be positive", seconds);
  std::ranges::stable_sort(workloads_, {}, &Workload::elements);
}

Value Tuner::step(double last) {
  const Workload& workload = workloads_.at(next_);
  const double left = seconds_ - spent_ - last;
  Value result;
  try {
    if (contest_) {
      contest_->step(last, deadline_ - spent_ - last);
      if (contest_->done()) result = finish(contest_->report());
    } else if (left < kLeastCalls * seconds_per_element_ * static_cast<double>(workload.elements)) {
      result = finish({{"skipped", "no time is left"}});
    } else {
      // More than an equal share, since the first ones compile the shaders and most end early.
      const double share = left * std::min(2.0 / static_cast<double>(workloads_.size() - next_ + 1), 1.0);
      deadline_ = spent_ + last + share;
      contest_ = std::make_unique<Contest>(device_, workload, std::clamp(share / 400, 2e-3, 2e-2));
    }
  } catch (const Error& error) {
    result = finish({{"skipped", error.what()}});
  }
  spent_ += last;
  return result;
}

Value Tuner::finish(const Dict& report) {
  const Workload& workload = workloads_[next_++];
  if (const Value entry = contest_ && contest_->done() ? contest_->entry() : Value(); entry.is_defined()) {
    device_.backend().tuning().add(entries_.emplace_back(entry));
    if (const double seconds = entry["seconds"].as_real(); seconds > kSlowCall)
      seconds_per_element_ = seconds / static_cast<double>(std::max<int64_t>(workload.elements, 1));
  }
  contest_.reset();
  device_.backend().trim();
  return merged(Dict{{"operator", workload.package->name}, {"case", workload.name}, {"tried", 0}, {"rejected", List()}},
                report);
}

double Tuner::progress() const {
  if (done()) return 1;
  return std::min(std::max(spent_ / seconds_, static_cast<double>(next_) / static_cast<double>(workloads_.size())),
                  1.0);
}

std::string Tuner::activity() const {
  return done() ? "" : formatted("{} {}", workloads_[next_].package->name, workloads_[next_].name);
}

}  // namespace kernelry::tune
