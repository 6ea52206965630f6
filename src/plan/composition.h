// Runs a variant that is composed of other operators, on either back end.
#pragma once

#include "plan/backend.h"

namespace kernelry {

// For any variant. The executable must not outlive the back end.
std::unique_ptr<Executable> prepare_call(Backend& backend, const Request& request, const Choice& choice);

}  // namespace kernelry
