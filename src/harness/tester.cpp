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

}  // namespace

// A case under way.
struct Tester::Attempt {
  explicit Attempt(const Case& given) : one(given), call(one) {}

  Case one;
  CaseCall call;
  Value outputs;
  std::vector<Expected> expected;
  std::vector<Trial> trials;  // of one variant
  std::string error;
};

Tester::Tester(Kernel kernel, std::string_view filter) : kernel_(std::move(kernel)) {
  for (const Case& one : load_cases(kernel_.package(), "test.json")) {
    if (!applies_to(one, kernel_.device()) || one.name.find(filter) == std::string::npos) continue;
    ++cases_;
    steps_.emplace_back([this, one]() -> std::optional<Outcome> {
      ++begun_;
      const std::string error = error_of([&] { begin(one); });
      return error.empty() ? std::nullopt : std::optional(Outcome{one.name, "", error});
    });
  }
  for (const std::string& variant : filter.empty() ? kernel_.variants() : std::vector<std::string>()) {
    steps_.emplace_back([this, variant]() -> std::optional<Outcome> {
      if (reached_.contains(variant)) return std::nullopt;
      const std::string why = passed_over_.contains(variant) ? "; for one, " + passed_over_.at(variant) : "";
      return Outcome{"coverage", variant, "no case reaches this variant" + why};
    });
  }
}

void Tester::begin(const Case& one) {
  const auto attempt = std::make_shared<Attempt>(one);
  const bool fails = one.spec["error"].is_defined();
  List variants{""};
  if (!fails) {
    const Value explanation = kernel_.explain(attempt->call.arguments, attempt->call.options);
    attempt->outputs = explanation["outputs"];
    attempt->expected = expectations_of(attempt->one, attempt->call, kernel_);
    variants = explanation["eligible"].as_list();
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
      reached_.insert(variant.as_string());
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

void test_kernel(const Kernel& kernel, std::string_view filter, const std::function<void(const Outcome&)>& report) {
  for (Tester tester(kernel, filter); !tester.done();) {
    if (const std::optional<Outcome> outcome = tester.step()) report(*outcome);
  }
}

}  // namespace kernelry::harness
