// The CPU back end.
#pragma once

#include "plan/backend.h"

namespace kernelry::cpu {

std::shared_ptr<Backend> open_backend(const DeviceOptions& options);

}  // namespace kernelry::cpu
