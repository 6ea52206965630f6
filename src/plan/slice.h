// A tensor in one of the numbered buffers that a composition's or a graph's steps share.
#pragma once

#include <cstdint>

#include "kernelry/view.h"

namespace kernelry {

struct Slice {
  static constexpr size_t kNowhere = SIZE_MAX;
  size_t buffer = kNowhere;
  Layout layout = {};
  int64_t offset = 0;  // from the buffer's own first element
};

}  // namespace kernelry
