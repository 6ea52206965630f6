// Faults that only a call's data shows, such as an index out of range.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

namespace kernelry {

// The words that one call may note a fault in, all zero at first: a flag, then the offending int64. There are enough
// of them to keep the next call's aligned for a binding.
inline constexpr int64_t kFaultWords = 64;
inline constexpr std::array<uint32_t, kFaultWords> kNoFault{};

// `message` with the offending number in the place of "{}".
inline std::string fault_text(std::string_view message, int64_t offender) {
  std::string text(message);
  for (size_t place = 0; (place = text.find("{}", place)) != std::string::npos;)
    text.replace(place, 2, std::to_string(offender));
  return text;
}

// Empty if the words note no fault.
inline std::string fault_in(const uint32_t* words, std::string_view message) {
  return words[0] == 0 ? "" : fault_text(message, static_cast<int64_t>(uint64_t{words[2]} << 32 | words[1]));
}

}  // namespace kernelry
