// Formatting of messages, and throwing them.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "kernelry/error.h"

namespace kernelry {

// fmt's engine is compiled once, behind this function, which keeps the build quick and needs no library.
std::string format_packed(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string formatted(fmt::format_string<const Args&...> pattern, const Args&... args) {
  return format_packed(pattern, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Error(format_packed(pattern, fmt::make_format_args(args...)));
}

// A fault of the caller's arguments. Its message is complete, so in_context() adds no place in a manifest to it.
class Refusal : public Error {
 public:
  using Error::Error;
};

template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> pattern, const Args&... args) {
  throw Refusal(format_packed(pattern, fmt::make_format_args(args...)));
}

// Runs `work`, and puts "`place`: " before the message of an Error that it throws.
// A place that is costly to spell is given as a function.
template <class Place, class Work>
auto in_context(const Place& place, const Work& work) {
  try {
    return work();
  } catch (const Refusal&) {
    throw;
  } catch (const Error& error) {
    if constexpr (std::is_invocable_v<Place>) {
      fail("{}: {}", place(), error.what());
    } else {
      fail("{}: {}", place, error.what());
    }
  }
}

// Runs `work` for a user, and puts place() before the message of whatever goes wrong.
template <class Place, class Work>
auto naming(const Place& place, const Work& work) {
  try {
    return work();
  } catch (const Error& error) {
    fail("{}: {}", place(), error.what());
  } catch (const std::bad_alloc&) {
    fail("{}: out of memory", place());
  } catch (const std::length_error&) {
    fail("{}: out of memory", place());
  }
}

std::string join(const std::vector<std::string>& parts, std::string_view separator = ", ");
std::string lower_case(std::string_view text);

// "; did you mean X?" for the candidate that `word` is a likely slip for, else nothing.
std::string suggestion(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace kernelry
