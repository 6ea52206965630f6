// Instruction sets. Each device has its own, so one process can test them all side by side.
#pragma once

#include <hwy/targets.h>

#include <string_view>

namespace kernelry::cpu {

// Highway's target for one of instruction_sets(); the best for an empty name.
int64_t target_named(std::string_view name);

// The entry for `target` of a table that HWY_EXPORT made.
template <class Function, size_t kSize>
Function for_target(const Function (&table)[kSize], int64_t target) {
  if constexpr (kSize == 1) {
    return table[0];
  } else {
    hwy::ChosenTarget chosen;
    chosen.Update(target);
    return table[chosen.GetIndex()];
  }
}

}  // namespace kernelry::cpu
