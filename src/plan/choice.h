// Chooses the variant for a request: a pure function of the request and the device's info.
#pragma once

#include "package/bind.h"

namespace kernelry {

struct Choice {
  const Variant* variant = nullptr;
  jinja::Scope scope;  // the request's, which must outlive it, with the variant's tunables and what it derives
  Dict derived;        // by the manifest and by the variant
  Dict passed_over;    // each other variant of this back end, and why
};

// Why this device cannot run the variant at all; empty if it can.
std::string unmet_requirement(const Variant& variant, const Value& device);

// The ids of the variants that are eligible for the request, preferred or not.
std::vector<std::string> eligible_variants(const Request& request, const Dict& tunables);

// `forced` is a variant's id, or empty. `tunables` override the manifest's and the variant's.
Choice choose_variant(const Request& request, std::string_view forced, const Dict& tunables);

}  // namespace kernelry
