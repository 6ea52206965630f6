// Chooses the variant for a request: a pure function of the request, the device's info and the tuning table.
#pragma once

#include "plan/requirements.h"
#include "plan/tuning.h"

namespace kernelry {

struct Choice {
  const Variant* variant = nullptr;
  jinja::Scope scope;  // the request's, which must outlive it, with the variant's tunables and what it derives
  Dict derived;        // by the manifest and by the variant
  Dict passed_over;    // each other variant of this back end, and why
  bool tuned = false;
};

// The ids of the variants that are eligible for the request, preferred or not.
std::vector<std::string> eligible_variants(const Request& request, const Dict& tunables);

// `forced` is a variant's id, or empty. `tunables` override the manifest's and the variant's. With neither, the
// `tuning` decides if it has the call.
Choice choose_variant(const Request& request, std::string_view forced, const Dict& tunables, Tuning* tuning = nullptr);

// For each tunable that tuning may change in this variant, the list of its values.
Dict tunable_values(const Request& request, const Variant& variant);

}  // namespace kernelry
