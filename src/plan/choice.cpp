#include "plan/choice.h"

#include "core/json.h"
#include "core/text.h"
#include "core/warn.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "package/blame.h"
#include "package/variants.h"

namespace kernelry {
namespace {

constexpr const char* kForced = "another variant was forced";

void check_tunables(const Package& package, const Dict& overrides) {
  Value known = package.manifest["tunables"].members();
  for (const Variant& variant : package.variants) known = merged(known, variant.spec["tunables"]);
  for (const auto& [name, value] : overrides) {
    if (!known[name].is_defined()) fail("there is no tunable '{}'{}", name, suggestion(name, keys_of(known.as_dict())));
  }
}

Value tunables_of(const Package& package, const Variant& variant, const Dict& overrides) {
  return merged(merged(package.manifest["tunables"].members(), variant.spec["tunables"]), overrides);
}

// A variant with its scope, or with the reason why it is out.
struct Candidate {
  Choice choice;
  std::string refusal;
  std::string demotion;
  std::string successor = {};  // it is then out, unless it is forced
};

Candidate consider(const Request& request, const Variant& variant, const Dict& tunables) {
  Candidate candidate{Choice{&variant, jinja::Scope(&request.scope), request.derived, {}},
                      unmet_requirement(variant, request.scope.find("device")),
                      {}};
  const Package& package = *request.package;
  jinja::Scope& scope = candidate.choice.scope;
  if (candidate.refusal.empty() && package.launch)
    candidate.refusal = excess_of_buffers(variant.spec["passes"], scope.find("present"), scope.find("device"));
  if (!candidate.refusal.empty()) return candidate;
  // In spec 1.0 its own apply only after the choice.
  scope.set("tunables", tunables_of(package, package.launch ? Variant() : variant, tunables));
  for (const Value& predicate : listed(variant.spec["when"])) {
    try {
      const auto holds = [&] { return jinja::evaluate_json(predicate, scope).truthy(); };
      if (!blaming_manifest(*request.package->files, Blame::expression, holds))
        candidate.refusal = "needs " + jinja::to_text(predicate);
    } catch (const Error& error) {
      candidate.refusal = error.what();
    }
    if (!candidate.refusal.empty()) return candidate;
  }
  for (const Value& predicate : listed(variant.spec["demoteWhen"])) {
    if (jinja::evaluate_json(predicate, scope).truthy()) candidate.demotion = "demoted: " + jinja::to_text(predicate);
  }
  return candidate;
}

std::vector<Candidate> consider_all(const Request& request, const Dict& tunables) {
  check_tunables(*request.package, tunables);
  std::vector<Candidate> candidates;
  for (const Variant& variant : request.package->variants) {
    if (!variant.runs_on(request.scope.find("device")["kind"].as_string())) continue;
    candidates.push_back(in_context(variant.id, [&] { return consider(request, variant, tunables); }));
  }
  // All at once, so that their order does not matter.
  std::vector<std::string> preferred;
  for (const Candidate& one : candidates) {
    if (one.refusal.empty() && one.demotion.empty()) preferred.push_back(one.choice.variant->id);
  }
  for (Candidate& candidate : candidates) {
    for (const Value& other : listed(candidate.choice.variant->spec["supersededBy"])) {
      if (std::ranges::count(preferred, other.as_string()) > 0) candidate.successor = other.as_string();
    }
  }
  return candidates;
}

Candidate& pick(std::vector<Candidate>& candidates, std::string_view forced) {
  Candidate* demoted = nullptr;
  std::vector<std::string> ids;
  std::vector<std::string> refusals;
  for (Candidate& candidate : candidates) {
    ids.push_back(candidate.choice.variant->id);
    if (!forced.empty() && ids.back() != forced) continue;
    if (!candidate.refusal.empty()) {
      refusals.push_back(formatted("{} {}", ids.back(), candidate.refusal));
    } else if (forced.empty() && !candidate.successor.empty()) {
      refusals.push_back(formatted("{} is superseded by {}", ids.back(), candidate.successor));
    } else if (candidate.demotion.empty()) {
      return candidate;
    } else if (demoted == nullptr) {
      demoted = &candidate;
    }
  }
  if (demoted != nullptr) return *demoted;
  if (candidates.empty()) fail("the package has no variant for this back end");
  if (refusals.empty()) fail("there is no variant '{}' on this back end, only {}", forced, join(ids));
  fail("{} this call: {}", forced.empty() ? "no variant takes" : "the variant does not take", join(refusals, "; "));
}

Choice choose(const Request& request, std::string_view forced, const Dict& tunables) {
  std::vector<Candidate> candidates = consider_all(request, tunables);
  Choice choice = pick(candidates, forced).choice;
  for (const Candidate& other : candidates) {
    if (other.choice.variant == choice.variant) continue;
    std::string reason = other.refusal.empty() ? other.demotion : other.refusal;
    if (other.refusal.empty() && !other.successor.empty()) reason = "superseded by " + other.successor;
    if (reason.empty()) reason = forced.empty() ? "has a lower priority" : kForced;
    choice.passed_over.emplace_back(other.choice.variant->id, reason);
  }
  if (request.package->launch) choice.scope.set("tunables", tunables_of(*request.package, *choice.variant, tunables));
  const Dict own =
      in_context(choice.variant->id, [&] { return derive_into(choice.scope, choice.variant->spec["derive"]); });
  choice.derived = merged(choice.derived, own).as_dict();
  return choice;
}

// Built-in shaders run without bounds checks, so a table may hold only values that the package offers.
Choice choose_tuned(const Request& request, const Value& entry) {
  const auto& variants = request.package->variants;
  const auto variant = std::ranges::find(variants, entry["variant"].as_string(), &Variant::id);
  if (variant == variants.end()) fail("there is no variant '{}'", entry["variant"].as_string());
  const Dict offered = tunable_values(request, *variant);
  for (const auto& [name, value] : entry["tunables"].as_dict()) {
    if (!jinja::contains(lookup(offered, name), value)) fail("the tunable {} cannot be {}", name, to_json(value));
  }
  Choice choice = choose(request, variant->id, entry["tunables"].as_dict());
  for (auto& [id, reason] : choice.passed_over) {
    if (reason == kForced) reason = "was slower in tuning";
  }
  choice.tuned = true;
  return choice;
}

}  // namespace

std::vector<std::string> eligible_variants(const Request& request, const Dict& tunables) {
  std::vector<std::string> ids;
  for (const Candidate& candidate : consider_all(request, tunables)) {
    if (candidate.refusal.empty()) ids.push_back(candidate.choice.variant->id);
  }
  return ids;
}

Choice choose_variant(const Request& request, std::string_view forced, const Dict& tunables, Tuning* tuning) {
  return blaming_manifest(*request.package->files, Blame::expression, [&] {
    try {
      const Value entry = tuning != nullptr && forced.empty() && tunables.empty() ? tuning->find(request) : Value();
      if (entry.is_defined()) return choose_tuned(request, entry);
    } catch (const Error& error) {
      warn(formatted("the tuning of a call of {} is ignored: {}", request.package->name, error.what()));
    }
    return choose(request, forced, tunables);
  });
}

Dict tunable_values(const Request& request, const Variant& variant) {
  const Package& package = *request.package;
  const jinja::Scope scope(&request.scope, {{"tunables", tunables_of(package, variant, {})}});
  return blaming_manifest(*package.files, Blame::file, [&] {
    return in_context("tunableValues", [&] {
      const Value code = merged(package.manifest["tunableValues"].members(), variant.spec["tunableValues"]);
      Dict values = jinja::evaluate_json(code, scope).as_dict();
      check_tunables(package, values);
      for (const auto& entry : values) in_context(entry.first, [&] { entry.second.as_list(); });
      return values;
    });
  });
}

}  // namespace kernelry
