// The one exception type that kernelry throws.
#pragma once

#include <stdexcept>

namespace kernelry {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace kernelry
