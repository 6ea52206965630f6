// Multiplies out a manifest's `variantFamilies`.
#pragma once

#include "kernelry/value.h"

namespace kernelry {

// The variants, in the order of the cases, and within one with the last axis changing fastest.
List variants_of_family(const Value& family);

}  // namespace kernelry
