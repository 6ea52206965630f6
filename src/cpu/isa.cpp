#include "cpu/isa.h"

#include "core/text.h"
#include "kernelry/device.h"

namespace kernelry {

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

int64_t cpu::target_named(std::string_view name) {
  for (const int64_t target : hwy::SupportedAndGeneratedTargets()) {
    if (name.empty() || lower_case(name) == lower_case(hwy::TargetName(target))) return target;
  }
  fail("this CPU has no instruction set '{}', only {}", name, join(instruction_sets()));
}

}  // namespace kernelry
