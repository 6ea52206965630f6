// The call that `run` and `explain` are given on the command line.
#pragma once

#include <deque>

#include "options.h"

namespace kernelry::cli {

// Splits NAME=REST; the name is empty if there is no "=".
std::pair<std::string, std::string> split_assignment(const std::string& text);

// From NAME=VALUE, where a value is JSON or else text.
Dict assignments(const std::vector<std::string>& texts);

class CommandCall {
 public:
  explicit CommandCall(const Options& given);
  CommandCall(const CommandCall&) = delete;
  CommandCall& operator=(const CommandCall&) = delete;
  ~CommandCall() = default;

  std::vector<Argument> arguments;
  CallOptions options;

 private:
  void add_input(const std::string& text);

  std::deque<std::string> keys_;  // which the arguments point to
};

}  // namespace kernelry::cli
