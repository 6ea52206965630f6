// What libFuzzer can be aimed at. An Error is a right answer to any input; all else that escapes is a finding.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "kernelry/kernelry.h"

namespace kernelry::fuzz {

using Seeds = std::vector<std::string>;

// One at namespace scope adds a target. Its seeds are written into the corpus at the start.
struct Target {
  Target(std::string_view name, std::function<void(std::string_view)> run, std::function<Seeds()> seeds);
};

// With one thread, so that a finding repeats.
const Device& cpu_device();

// The texts of the built-in files whose names end so.
Seeds embedded_texts(std::string_view ending);

// For one of several steps, so that an Error does not keep the input from the others.
void attempt(const std::function<void()>& work);

// Prints only when an input is replayed, for whoever turns it into a test.
void show(const std::string& text);

}  // namespace kernelry::fuzz
