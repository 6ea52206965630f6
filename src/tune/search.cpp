#include "tune/search.h"

#include "core/json.h"

namespace kernelry::tune {
namespace {

// The variants as they are, and two over their tunables, since one's best value may depend on another's.
constexpr int kRounds = 3;
// No tunable makes up for more than this.
constexpr double kHopeless = 3;

}  // namespace

Search::Search(const Request& request) {
  const std::string usual = choose_variant(request, "", {}).variant->id;
  for (const std::string& id : eligible_variants(request, {})) {
    const Variant& variant = *std::ranges::find(request.package->variants, id, &Variant::id);
    lines_.insert(id == usual ? lines_.begin() : lines_.end(), {Setting{id}, tunable_values(request, variant)});
  }
}

std::vector<Setting> Search::next() {
  std::vector<Setting> settings;
  if (rounds_ == 0) {
    ++rounds_;
    for (const Line& line : lines_) settings.push_back(line.best);
  }
  while (settings.empty() && (!sweeps_.empty() || rounds_ < kRounds)) {
    if (sweeps_.empty()) {
      plan_sweeps();
      continue;
    }
    const Line& line = lines_[sweeps_.front().line];
    const auto& [name, values] = line.values[sweeps_.front().tunable];
    sweeps_.pop_front();
    for (const Value& value : values.as_list()) assign(settings.emplace_back(line.best).tunables, name, value);
  }
  return settings;
}

void Search::plan_sweeps() {
  ++rounds_;
  std::ranges::stable_sort(lines_, {}, &Line::seconds);
  for (size_t line = 0; line < lines_.size() && lines_[line].seconds < kHopeless * lines_[0].seconds; ++line) {
    for (size_t tunable = 0; tunable < lines_[line].values.size(); ++tunable) sweeps_.push_back({line, tunable});
  }
}

void Search::report(const Setting& setting, double seconds) {
  for (Line& line : lines_) {
    if (line.best.variant == setting.variant && seconds < line.seconds) line = {setting, line.values, seconds};
  }
}

}  // namespace kernelry::tune
