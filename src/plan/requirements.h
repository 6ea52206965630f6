// What a variant needs of a device.
#pragma once

#include "package/package.h"

namespace kernelry {

// Why this device cannot run the variant at all; empty if it can.
std::string unmet_requirement(const Variant& variant, const Value& device);

// The same for the buffers that its passes list as `bindings`. `present` is the expressions' name.
std::string excess_of_buffers(const Value& passes, const Value& present, const Value& device);

}  // namespace kernelry
