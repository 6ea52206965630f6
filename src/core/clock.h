// Time, for measuring.
#pragma once

#include <chrono>

namespace kernelry {

// Seconds since some fixed moment.
inline double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace kernelry
