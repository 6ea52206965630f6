#include "harness/tester.h"

#include "core/text.h"
#include "harness/trial.h"
#include "plan/backend.h"

namespace kernelry::harness {
namespace {

template <class Work>
std::string error_of(const Work& work) {
  try {
    work();
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

std::string wrong_error(const std::string& error, const std::string& wanted) {
  if (error.empty()) return formatted("the call should fail with '{}', but succeeded", wanted);
  if (error.find(wanted) != std::string::npos) return "";
  return formatted("the error should say '{}', but is: {}", wanted, error);
}

// Whether each is left to a full test. A case's types follow one another.
std::vector<bool> spare_cases(const std::vector<Case>& cases) {
  const auto stem = [&](size_t i) { return std::string_view(cases[i].name).substr(0, cases[i].name.rfind('(')); };
  std::vector<bool> spare(cases.size(), true);
  for (size_t first = 0, end = 0, turn = 0; first < cases.size(); first = end, ++turn) {
    while (end < cases.size() && stem(end) == stem(first)) ++end;
    spare[first + turn % (end - first)] = false;
  }
  return spare;
}

}  // namespace

// A case under way.
struct Tester::Attempt {
  Attempt(const Case& given, const Package& package) : one(given), call(one, package) {}

  Case one;
  CaseCall call;
  Value outputs;
  std::vector<Expected> expected;
  std::vector<Trial> trials;  // of one variant
  std::string error;
};

Tester::Tester(Kernel kernel, const Selection& selection) : kernel_(std::move(kernel)), quick_(selection.quick) {
  const std::vector<Case> cases = cases_for(kernel_, "test.json", selection.filter);
  cases_ = cases.size();
  const std::vector<bool> spares = quick_ ? spare_cases(cases) : std::vector<bool>(cases_);
  for (const bool spare : {false, true}) {
    for (size_t i = 0; i < cases_; ++i) {
      if (spares[i] != spare) continue;
      steps_.emplace_back([this, one = cases[i], spare]() -> std::optional<Outcome> {
        ++begun_;
        const std::string error = error_of([&] { begin(one, spare); });
        return error.empty() ? std::nullopt : std::optional(Outcome{one.name, "", error});
      });
    }
  }
  for (const std::string& variant : selection.filter.empty() ? kernel_.variants() : std::vector<std::string>()) {
    steps_.emplace_back([this, variant]() -> std::optional<Outcome> {
      if (reached_.contains(variant)) return std::nullopt;
      const std::string why = passed_over_.contains(variant) ? "; for one, " + passed_over_.at(variant) : "";
      return Outcome{"coverage", variant, "no case reaches this variant" + why};
    });
  }
}

void Tester::begin(const Case& one, bool spare) {
  const bool fails = one.spec["error"].is_defined();
  const auto is_reached = [&](const Value& variant) { return reached_.contains(variant.as_string()); };
  if (spare && (fails || std::ranges::all_of(kernel_.variants(), is_reached))) return;
  const auto attempt = std::make_shared<Attempt>(one, kernel_.package());
  List variants{""};
  if (!fails) {
    const Value explanation = kernel_.explain(attempt->call.arguments, attempt->call.options);
    attempt->outputs = explanation["outputs"];
    variants = explanation["eligible"].as_list();
    if (quick_ && !spare && std::ranges::all_of(variants, is_reached)) {
      variants = {std::ranges::min(variants, {}, [&](const Value& id) { return reached_.at(id.as_string()); })};
    } else if (quick_) {
      std::erase_if(variants, is_reached);
    }
    if (!variants.empty()) attempt->expected = expectations_of(attempt->one, attempt->call, kernel_);
    // A condition that cannot be evaluated says more than one that is false.
    for (const auto& [variant, reason] : explanation["passedOver"].as_dict()) {
      const bool plain = reason.as_string().starts_with("needs ");
      if (!plain || !passed_over_.contains(variant)) passed_over_[variant] = (plain ? "it " : "") + reason.as_string();
    }
  }
  std::vector<Step> steps;
  for (const Value& variant : variants) {
    steps.emplace_back([this, attempt, variant, fails] {
      attempt->call.options.variant = variant.as_string();
      attempt->trials.clear();
      attempt->error = error_of([&] {
        if (fails) kernel_(attempt->call.arguments, attempt->call.options);
        for (const bool resident : fails ? std::vector<bool>() : std::vector{false, true})
          attempt->trials.emplace_back(kernel_, attempt->call, attempt->outputs, resident);
      });
      return std::nullopt;
    });
    steps.emplace_back([this, attempt, variant, fails] {
      std::string failure = error_of([&] { kernel_.device().backend().take_downloads(); });
      if (!attempt->error.empty()) failure = attempt->error;
      if (fails) failure = wrong_error(failure, attempt->one.spec["error"].as_string());
      for (const Trial& trial : attempt->trials) failure = failure.empty() ? trial.failure(attempt->expected) : failure;
      ++reached_[variant.as_string()];
      return Outcome{attempt->one.name, variant.as_string(), failure};
    });
  }
  steps_.insert(std::next(steps_.begin()), steps.begin(), steps.end());
}

std::optional<Outcome> Tester::step() {
  const std::optional<Outcome> outcome = steps_.front()();
  steps_.pop_front();
  return outcome;
}

double Tester::progress() const { return cases_ == 0 ? 1 : static_cast<double>(begun_) / static_cast<double>(cases_); }

void test_kernel(const Kernel& kernel, const Selection& selection, const std::function<void(const Outcome&)>& report) {
  for (Tester tester(kernel, selection); !tester.done();) {
    if (const std::optional<Outcome> outcome = tester.step()) report(*outcome);
  }
}

}  // namespace kernelry::harness
