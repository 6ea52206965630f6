#include "plan/choice.h"

#include "core/json.h"
#include "core/text.h"
#include "jinja/evaluate.h"
#include "jinja/operators.h"
#include "package/blame.h"

namespace kernelry {
namespace {

// A predicate, or a list of them.
List predicates(const Value& code) {
  return code.is(Value::Kind::list) || !code.is_defined() ? code.items() : List{code};
}

void check_tunables(const Package& package, const Dict& overrides) {
  Value known = package.manifest["tunables"].members();
  for (const Variant& variant : package.variants) known = merged(known, variant.spec["tunables"]);
  for (const auto& [name, value] : overrides) {
    if (!known[name].is_defined()) fail("there is no tunable '{}'{}", name, suggestion(name, keys_of(known.as_dict())));
  }
}

// A variant with its scope, or with the reason why it is out.
struct Candidate {
  Choice choice;
  std::string refusal;
  std::string demotion;
};

Candidate consider(const Request& request, const Variant& variant, const Dict& tunables) {
  Candidate candidate{{&variant, jinja::Scope(&request.scope), request.derived, {}},
                      unmet_requirement(variant, request.scope.find("device")),
                      {}};
  if (!candidate.refusal.empty()) return candidate;
  jinja::Scope& scope = candidate.choice.scope;
  scope.set("tunables",
            merged(merged(request.package->manifest["tunables"].members(), variant.spec["tunables"]), tunables));
  for (const Value& predicate : predicates(variant.spec["when"])) {
    try {
      const auto holds = [&] { return jinja::evaluate_json(predicate, scope).truthy(); };
      if (!blaming_manifest(*request.package->files, Blame::expression, holds))
        candidate.refusal = "needs " + jinja::to_text(predicate);
    } catch (const Error& error) {
      candidate.refusal = error.what();
    }
    if (!candidate.refusal.empty()) return candidate;
  }
  for (const Value& predicate : predicates(variant.spec["demoteWhen"])) {
    if (jinja::evaluate_json(predicate, scope).truthy()) candidate.demotion = "demoted: " + jinja::to_text(predicate);
  }
  return candidate;
}

std::vector<Candidate> consider_all(const Request& request, const Dict& tunables) {
  check_tunables(*request.package, tunables);
  std::vector<Candidate> candidates;
  for (const Variant& variant : request.package->variants) {
    if (request.scope.find("device")["kind"] != variant.backend) continue;
    candidates.push_back(in_context(variant.id, [&] { return consider(request, variant, tunables); }));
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
    if (reason.empty()) reason = forced.empty() ? "has a lower priority" : "another variant was forced";
    choice.passed_over.emplace_back(other.choice.variant->id, reason);
  }
  const Dict own =
      in_context(choice.variant->id, [&] { return derive_into(choice.scope, choice.variant->spec["derive"]); });
  choice.derived = merged(choice.derived, own).as_dict();
  return choice;
}

}  // namespace

std::string unmet_requirement(const Variant& variant, const Value& device) {
  if (device["kind"] != variant.backend) return "is for " + variant.backend;
  const Value& needs = variant.spec["requires"];
  for (const Value& feature : needs["features"].items()) {
    if (jinja::contains(device["features"], feature)) continue;
    const Value& why = device["withdrawnFeatures"][feature.as_string()];
    return "needs the feature " + feature.as_string() + (why.is_defined() ? ", with which " + why.as_string() : "");
  }
  for (const auto& [limit, least] : needs["limits"].members()) {
    const Value& have = device["limits"][limit];
    if (!have.is_defined() || have.as_int() < least.as_int()) {
      return formatted("needs {} of {}, but the device has {}", limit, least.as_int(), to_json(have));
    }
  }
  return "";
}

std::vector<std::string> eligible_variants(const Request& request, const Dict& tunables) {
  std::vector<std::string> ids;
  for (const Candidate& candidate : consider_all(request, tunables)) {
    if (candidate.refusal.empty()) ids.push_back(candidate.choice.variant->id);
  }
  return ids;
}

Choice choose_variant(const Request& request, std::string_view forced, const Dict& tunables) {
  return blaming_manifest(*request.package->files, Blame::expression,
                          [&] { return choose(request, forced, tunables); });
}

}  // namespace kernelry
