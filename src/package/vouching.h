// Which of an outside package's variants may name a built-in CPU kernel. Such a kernel trusts the sizes that its own
// manifest derives, and would leave its tensors if they were another's.
#pragma once

#include "package/package.h"

namespace kernelry {

// Only with the formula family's contract, or with that of a built-in operator that has this variant too.
bool is_vouched_for(const Package& package, const Variant& variant);

}  // namespace kernelry
